"""`bsimon init`."""

from typing import Any

import click

from bsimon.monitor.cli.help import ReadingCommand
from bsimon.monitor.options.input import input_options, overlay_input


@click.command("init", cls=ReadingCommand)
@click.argument("file", metavar="FILE")
@input_options
def command(file: str, **options: Any) -> None:
    """Look at the sample FILE, and print a commented config that says what was inferred."""
    format, fields = overlay_input(options)

    from bsimon.monitor.cli.draft.inference import infer
    from bsimon.monitor.cli.draft.writing import write_config

    click.echo(write_config(infer(file, format, fields)).encode(), nl=False)
