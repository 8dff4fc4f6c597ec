"""`bsimon balance`."""

from typing import Any

import click

from bsimon.monitor.cli.help import ReadingCommand
from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.options.measuring import balance_options


@click.command("balance", cls=ReadingCommand)
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@balance_options
def command(file: str, as_json: bool, **options: Any) -> None:
    """Say how evenly a resource is shared among the groups in FILE, one a row. - is standard input."""
    check_paths([file], [], {})

    from bsimon.api.measures import balance_source
    from bsimon.monitor.cli.measuring.output import print_result
    from bsimon.monitor.cli.measuring.text import balance_lines

    print_result(balance_source(file, options), None if as_json else balance_lines)
