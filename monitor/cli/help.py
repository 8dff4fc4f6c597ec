"""Help for the commands that read a file, whose many flags would otherwise be one long list."""

import click

from bsimon.monitor.options.input import is_input_option


class ReadingCommand(click.Command):
    """Lists its own options first, and then those that say how to read the input."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_input in (("Options", False), ("How to read the input (mostly inferred)", True)):
            options = (option for option in self.get_params(ctx) if is_input_option(option) == is_input)
            with formatter.section(title):
                formatter.write_dl([line for option in options if (line := option.get_help_record(ctx))])
