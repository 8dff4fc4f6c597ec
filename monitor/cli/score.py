"""`bsimon score`."""

from typing import Any

import click

from bsimon.monitor.cli.help import ReadingCommand
from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.options.measuring import score_options


@click.command("score", cls=ReadingCommand)
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@score_options
def command(file: str, as_json: bool, **options: Any) -> None:
    """Score the regimes of the table in FILE with every measure. - is standard input.

    Without --state, regimes are found. Several label columns or counts are compared side by side.
    """
    check_paths(filter(None, [file, options["volumes"]]), [], {})

    from bsimon.api.measures import score_source
    from bsimon.monitor.cli.measuring.output import print_result
    from bsimon.monitor.cli.measuring.text import score_lines

    print_result(score_source(file, options), None if as_json else score_lines)
