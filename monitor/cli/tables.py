"""What a daemon has answered, as tables for a terminal."""

from collections.abc import Sequence

import click

from bsimon.monitor.cli.client import printable

SHOWN = 50


def ago(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3_600), ("m", 60))
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{max(0, seconds) // length:.0f}{unit} ago"


def print_table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    table = [[printable(cell) for cell in line] for line in (header, *lines)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
