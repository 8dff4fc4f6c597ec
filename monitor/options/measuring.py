"""The options of `score` and `balance`."""

import click

from bsimon.core.regimes.methods import METHODS
from bsimon.monitor.options.input import Command, input_options

_LAG = click.IntRange(1, 10**12)
_MOST_LAGS = 50


def _lags(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...]:
    parts = [] if text is None else text.split(",")
    if len(parts) > _MOST_LAGS:
        raise click.BadParameter(f"give at most {_MOST_LAGS}")
    return tuple(_LAG(part, parameter, context) for part in parts)


_SCORE = [
    click.option("--state", "states", metavar="COL,...", multiple=True, help="Columns of labels to score."),
    click.option("--truth", metavar="COL", help="A column of true labels; adds NMI and ARI."),
    click.option("--regimes", metavar="K|A-B|A,B", help="How many regimes to find. Default: automatic."),
    click.option(
        "--method", type=click.Choice(list(METHODS), False), help="How to find them. Default: auto."
    ),
    click.option(
        "--scale",
        type=click.Choice(["standard", "none"], False),
        default="none",
        help="Whether distances use each feature's spread. Default: none.",
    ),
    click.option(
        "--components",
        metavar="R",
        type=click.IntRange(1, 10**6),
        help="Keep R singular values for the indices. Default: all.",
    ),
    click.option("--volumes", metavar="FILE", help="A table of state and volume, for labels alone."),
    click.option("--lag", metavar="N", type=_LAG, help="Rows in a transition. Default: 1."),
    click.option(
        "--lags", metavar="A,B,...", callback=_lags, help="Further lags to try. Default: 1,2,5,10,..."
    ),
    click.option(
        "--vamp-dimension",
        metavar="M",
        type=click.IntRange(1, 1000),
        default=10,
        help="How many singular values the VAMP-2 score adds up. Default: 10.",
    ),
    click.option(
        "--null",
        type=click.Choice(["auto", "shuffle", "shift", "gaussian"], False),
        default="auto",
        help="The random labels with which the p-value, ECP, compares. Default: chosen to fit the data.",
    ),
    click.option(
        "--intervals",
        metavar="K",
        type=click.IntRange(2, 10_000),
        default=16,
        help="How many intervals GPE, the geometric partition entropy, cuts a feature into. Default: 16.",
    ),
]
_BALANCE = [
    click.option("--population", metavar="COL", required=True, help="Each group's size or share."),
    click.option("--resource", metavar="COL", required=True, help="Each group's amount or share."),
    click.option("--group", metavar="COL", help="The groups' names. Default: the first column of text."),
]
_FORMAT_FLAGS = ("--format", "--separator", "--header", "--decimal", "--encoding")


def score_options(command: Command) -> Command:
    """Here `--state` may name several columns."""
    command = input_options(command, lambda flag: flag != "--state")
    for option in reversed(_SCORE):
        command = option(command)
    return command


def balance_options(command: Command) -> Command:
    """Groups have no time, key or features."""
    command = input_options(command, lambda flag: flag in _FORMAT_FLAGS)
    for option in reversed(_BALANCE):
        command = option(command)
    return command
