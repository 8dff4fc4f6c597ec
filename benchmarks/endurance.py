"""Memory and accuracy over a long run of one stream. It reads memory from /proc, so it needs Linux.

At each stage, the latest windows are compared with a batch SVD of the same rows, in the regimes that the
baseline assigns them to.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.engines import batch, engine_on
from benchmarks.report import print_hardware, print_table
from benchmarks.workload import BATCH_ROWS, PLANT, STEP, WINDOW, batch_bsi, batch_dbi, learn_plant, split
from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.engine.output import INDICES, WindowScores

_COMPARED_WINDOWS = 20


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def worst_errors(windows: WindowScores, points: Floats, labels: Ints, first_row: int) -> Floats:
    """The largest relative error of each index, (3,), in the last windows of a block of rows."""
    expected = []
    for stop in windows.row[-_COMPARED_WINDOWS:] - first_row:
        regimes = split(points[stop - WINDOW : stop], labels[stop - WINDOW : stop])
        expected.append([*batch_bsi(regimes), batch_dbi(regimes)])
    scored = np.column_stack([getattr(windows, name)[-_COMPARED_WINDOWS:] for name in INDICES])
    return np.asarray(np.abs(scored / expected - 1).max(axis=0))


def run(blocks: int, stages: int) -> Iterator[tuple[str, ...]]:
    baseline = learn_plant()
    scaler, regimes = baseline.baseline.scaler, baseline.baseline.regimes
    engine = engine_on(baseline, window={"size": WINDOW, "step": STEP})
    reported = set(np.linspace(0, blocks - 1, stages + 1).astype(int).tolist())
    for block, (values, _) in zip(range(blocks), PLANT.blocks(BATCH_ROWS), strict=False):
        windows = engine.ingest(batch(values), 0.0).windows
        assert len(windows) == BATCH_ROWS // STEP, "not every window was scored"
        if block in reported:
            labels = regimes.assign(scaler.standardise(values))
            errors = worst_errors(windows, values / scaler.spread, labels, block * BATCH_ROWS)
            yield f"{windows.row[-1]:,}", f"{resident_megabytes():.1f}", *(f"{error:.1e}" for error in errors)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=1e8, help="How many rows to score.")
@click.option("--stages", default=10, help="How often to report.")
def main(rows: float, stages: int) -> None:
    print(
        f"{PLANT.features} features, {PLANT.regimes} regimes, window {WINDOW:,}, step {STEP}. "
        f"Errors are relative, and the worst of the last {_COMPARED_WINDOWS} windows.\n"
    )
    header = ("Rows", "Resident MB", *(f"Error of `{name}`" for name in INDICES))
    print_table(header, run(max(int(rows) // BATCH_ROWS, 1), stages))
    print_hardware()


if __name__ == "__main__":
    main()
