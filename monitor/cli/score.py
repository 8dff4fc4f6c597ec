"""`bsimon score`."""

import re
from typing import Any

import click

from bsimon.core.regimes.methods import METHODS
from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.cli.input_options import input_options, overlay_input
from bsimon.monitor.errors import UserError

_MOST_REGIMES = 100
_MOST_COMPARED = 30
_COUNTS = re.compile(r"\s*([0-9]{1,9})\s*(?:(?:-|\.\.|:)\s*([0-9]{1,9})\s*)?")


@click.command("score")
@click.argument("file")
@click.option("--state", "states", metavar="COL,...", multiple=True, help="Columns of labels to score.")
@click.option("--truth", metavar="COL", help="A column of true labels; adds NMI and ARI.")
@click.option("--regimes", metavar="K|A-B|A,B", help="How many regimes to find. Default: automatic.")
@click.option("--method", type=click.Choice(list(METHODS), False), help="How to find them. Default: auto.")
@click.option(
    "--scale",
    type=click.Choice(["standard", "none"], False),
    default="none",
    help="Whether distances use each feature's spread. Default: none.",
)
@click.option("--components", metavar="R", type=click.IntRange(1, 10**6), help="Keep R singular values.")
@click.option("--volumes", metavar="FILE", help="A table of state and volume, for labels alone.")
@click.option("--lag", metavar="N", type=click.IntRange(1, 10**12), help="Rows in a transition. Default: 1.")
@click.option(
    "--null",
    type=click.Choice(["auto", "shuffle", "shift", "gaussian"], False),
    default="auto",
    help="What ECP takes for chance. Default: what fits the data.",
)
@click.option("--intervals", metavar="K", type=click.IntRange(2, 10_000), default=16, help="For GPE: 16.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@input_options
def command(file: str, states: tuple[str, ...], regimes: str | None, as_json: bool, **options: Any) -> None:
    """Score the regimes of the table in FILE with every measure. - is standard input.

    Without --state, regimes are found. Several label columns or counts are compared side by side.
    """
    format, fields = overlay_input(options)
    columns = tuple(dict.fromkeys(name for name in ",".join(states).split(",") if name.strip()))
    counts = _counts(regimes)
    check_paths(filter(None, [file, options["volumes"]]), [], {})

    from bsimon.monitor.cli.measuring.output import print_result
    from bsimon.monitor.cli.measuring.reading import read_table
    from bsimon.monitor.cli.measuring.scores import Request, score
    from bsimon.monitor.cli.measuring.text import score_lines

    request = Request(
        counts=counts,
        method=options["method"],
        standardise=options["scale"] == "standard",
        components=options["components"],
        volumes=options["volumes"],
        lag=options["lag"],
        null=None if options["null"] == "auto" else options["null"],
        intervals=options["intervals"],
    )
    result = score(read_table(file, format, fields, columns, options["truth"]), request)
    print_result(result, None if as_json else score_lines)


# Here --state may name several columns.
command.params = [parameter for parameter in command.params if parameter.name != "input_state"]


def _counts(text: str | None) -> tuple[int, ...]:
    if text is None or text.strip().lower() == "auto":
        return ()
    counts: set[int] = set()
    for part in text.split(","):
        match = _COUNTS.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= _MOST_REGIMES:
            raise UserError(f"--regimes: give counts from 1 to {_MOST_REGIMES}, such as 3, 2-6 or 2,4,8")
        counts.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if len(counts) > _MOST_COMPARED:
        raise UserError(f"--regimes: at most {_MOST_COMPARED} counts can be compared at once")
    return tuple(sorted(counts))
