"""From a fresh install to the first result of `bsimon replay`: each round has an empty cache of kernels.

The code must be writable, or kernels that were compiled beside it are used.
"""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl

from benchmarks.report import print_hardware, print_table
from benchmarks.speed import spread
from benchmarks.synthetic import stamps
from bsimon.core.simulation import Fault, Plant

_ROWS = 20_000


def write_recording(path: Path, features: int) -> None:
    plant = Plant(features=features, regimes=3, faults=(Fault("position", 15_000, 17_000, size=4.0),))
    table = pl.DataFrame(plant.run(_ROWS).values, plant.names, orient="row")
    table.with_columns(time=pl.Series(stamps(_ROWS, 1)).cast(pl.Datetime("ns"))).write_csv(path)


def first_and_second(program: list[str], recording: Path) -> list[tuple[float, float]]:
    """The seconds of each run by the clock, and of CPU in all its processes."""
    runs = []
    with TemporaryDirectory() as cache:
        for _ in range(2):
            began, before = time.perf_counter(), os.times()
            command, environment = [*program, "replay", recording], os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, cwd=cache, check=True, capture_output=True)
            runs.append((time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])))
    return runs


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--against", metavar="COMMAND", help="What starts another release, to be timed in turn.")
@click.option("--features", default=8)
@click.option("--rounds", default=3, help="Each figure is their median, with their range.")
def main(against: str | None, features: int, rounds: int) -> None:
    programs = {"This": [sys.executable, "-m", "bsimon"]} | (
        {"Other": shlex.split(against)} if against else {}
    )
    with TemporaryDirectory() as folder:
        write_recording(recording := Path(folder, "rows.csv"), features)
        seconds = np.array(
            [[first_and_second(program, recording) for program in programs.values()] for _ in range(rounds)]
        )
    lines = [
        (f"{name} release, {run} run", *(f"{spread(each, '.1f')} s" for each in seconds[:, who, when].T))
        for who, name in enumerate(programs)
        for when, run in enumerate(("first", "second"))
    ]
    if against:
        shares = seconds[:, 0, 0] / seconds[:, 1, 0]
        lines.append(("This first run, of the other's", *(spread(each, ".0%") for each in shares.T)))
    print_table(("", "By the clock", "CPU time"), lines)
    print_hardware()


if __name__ == "__main__":
    main()
