"""`bsimon score`."""

from typing import Any

import click

from bsimon.core.regimes.methods import METHODS
from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.cli.input_options import input_options

_LAG = click.IntRange(1, 10**12)
_MOST_LAGS = 50


def _lags(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...]:
    parts = [] if text is None else text.split(",")
    if len(parts) > _MOST_LAGS:
        raise click.BadParameter(f"give at most {_MOST_LAGS}")
    return tuple(_LAG(part, parameter, context) for part in parts)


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
@click.option("--lag", metavar="N", type=_LAG, help="Rows in a transition. Default: 1.")
@click.option("--lags", metavar="A,B,...", callback=_lags, help="Further lags to try. Default: 1,2,5,10,...")
@click.option(
    "--vamp-dimension",
    metavar="M",
    type=click.IntRange(1, 1000),
    default=10,
    help="Singular values in the VAMP-2 score: 10.",
)
@click.option(
    "--null",
    type=click.Choice(["auto", "shuffle", "shift", "gaussian"], False),
    default="auto",
    help="What ECP takes for chance. Default: what fits the data.",
)
@click.option("--intervals", metavar="K", type=click.IntRange(2, 10_000), default=16, help="For GPE: 16.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@input_options
def command(file: str, as_json: bool, **options: Any) -> None:
    """Score the regimes of the table in FILE with every measure. - is standard input.

    Without --state, regimes are found. Several label columns or counts are compared side by side.
    """
    check_paths(filter(None, [file, options["volumes"]]), [], {})

    from bsimon.api.measures import score_source
    from bsimon.monitor.cli.measuring.output import print_result
    from bsimon.monitor.cli.measuring.text import score_lines

    print_result(score_source(file, options), None if as_json else score_lines)


# Here --state may name several columns.
command.params = [parameter for parameter in command.params if parameter.name != "input_state"]
