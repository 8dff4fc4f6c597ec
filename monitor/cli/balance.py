"""`bsimon balance`."""

from typing import Any

import click

from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.cli.input_options import input_options

_FORMAT_FLAGS = ("--format", "--separator", "--header", "--decimal", "--encoding")


@click.command("balance")
@click.argument("file")
@click.option("--population", metavar="COL", required=True, help="Each group's size or share.")
@click.option("--resource", metavar="COL", required=True, help="Each group's amount or share.")
@click.option("--group", metavar="COL", help="The groups' names. Default: the first column of text.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@input_options
def command(file: str, as_json: bool, **options: Any) -> None:
    """Say how evenly a resource is shared among the groups in FILE, one a row. - is standard input."""
    check_paths([file], [], {})

    from bsimon.api.measures import balance_source
    from bsimon.monitor.cli.measuring.output import print_result
    from bsimon.monitor.cli.measuring.text import balance_lines

    print_result(balance_source(file, options), None if as_json else balance_lines)


# Groups have no time, key or features.
command.params = [
    parameter
    for parameter in command.params
    if not str(parameter.name).startswith("input_") or parameter.opts[0] in _FORMAT_FLAGS
]
