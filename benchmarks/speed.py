"""Rows a second in memory, on one core, against River and against recomputing each window.

The engine does everything: it standardises, assigns regimes, scores windows and watches every drift signal.
The peers get their rows standardised and in the form that they take. River starts from the true centres and
keeps no window; recomputation is given the true regimes. Learning, compiling and making input are not timed.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from statistics import median
from typing import TypeVar

import click
import numpy as np
from river import cluster, covariance
from sklearn.metrics import davies_bouldin_score

from benchmarks.engines import batch, engine_on
from benchmarks.report import print_hardware, print_table
from benchmarks.workload import BATCH_ROWS, PLANT, STEP, WINDOW, batch_bsi, learn_plant, split
from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.state.baseline_file import NamedBaseline

Input = TypeVar("Input")
Result = TypeVar("Result")
Rounds = Iterator[float]
"""A contender's seconds for each row, measured anew whenever it is asked."""

_RIVER_ROWS = 10_000
_RECOMPUTED_WINDOWS = 50
_ROWS_AT_STEP_1 = 10_000


def timed(work: Callable[[Input], Result], inputs: Iterable[Input]) -> tuple[float, list[Result]]:
    """CPU seconds spent in `work`, and its results."""
    seconds, results = 0.0, []
    for item in inputs:
        start = time.process_time()
        results.append(work(item))
        seconds += time.process_time() - start
    return seconds, results


def fleet_batches(values: Floats, streams: int, ticks: range, size: int) -> Iterator[Batch]:
    """A row from each stream in turn, at each tick. Each reads the recording from a place of its own."""
    names = tuple(f"machine-{stream}" for stream in range(streams))
    each = max(size // streams, 1)
    for first in range(0, len(ticks), each):
        now = ticks.start + np.arange(first, min(first + each, len(ticks)))
        rows = (now[:, None] + np.arange(streams) * (len(values) // streams)).ravel() % len(values)
        keys = Labels(np.tile(np.arange(streams), len(now)), names) if streams > 1 else None
        yield batch(values[rows], keys)


def engine_rounds(
    baseline: NamedBaseline, values: Floats, size: int, window: int, step: int, rows: int, streams: int = 1
) -> Rounds:
    engine = engine_on(baseline, window={"size": window, "step": step}, limits={"streams": streams})
    for filling in fleet_batches(values, streams, range(window), size):
        engine.ingest(filling, 0.0)
    steps = max(rows // (streams * step), 1)
    for first in count(window, steps * step):
        batches = fleet_batches(values, streams, range(first, first + steps * step), size)
        seconds, outputs = timed(lambda rows: engine.ingest(rows, 0.0), batches)
        scores = np.hstack([(out.windows.bsi, out.windows.dbi, out.windows.drift) for out in outputs])
        assert np.isfinite(scores).all(axis=0).sum() == steps * streams, "not every window was scored"
        yield seconds / (steps * step * streams)


def river_rounds(points: Floats, labels: Ints) -> Rounds:
    model = cluster.KMeans(n_clusters=PLANT.regimes, halflife=0.01, seed=0)
    for regime, rows in enumerate(split(points[:WINDOW], labels[:WINDOW])):
        model.centers[regime].update(enumerate(rows.mean(axis=0).tolist()))
    covariances = [covariance.EmpiricalCovariance() for _ in range(PLANT.regimes)]
    records = [dict(enumerate(row)) for row in points[:_RIVER_ROWS].tolist()]

    def work(records: list[dict[int, float]]) -> None:
        for record in records:
            covariances[model.learn_predict_one(record)].update(record)

    while True:
        yield timed(work, [records])[0] / len(records)


def recompute_rounds(points: Floats, labels: Ints, step: int) -> Rounds:
    def work(rows: slice) -> None:
        batch_bsi(split(points[rows], labels[rows]))
        davies_bouldin_score(points[rows], labels[rows])

    windows = [slice(start, start + WINDOW) for start in range(0, _RECOMPUTED_WINDOWS * step, step)]
    while True:
        yield timed(work, windows)[0] / (len(windows) * step)


def spread(figures: Iterable[float], form: str) -> str:
    ordered = sorted(figures)
    return f"{median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=1_000_000, help="Rows for the engine in each round.")
@click.option("--rounds", default=7, help="How often each contender is timed, in turn.")
@click.option("--batch", "size", default=BATCH_ROWS, help="Rows in each call of the engine.")
@click.option("--streams", default=10_000, help="Machines in the fleet; 0 leaves it out.")
@click.option("--fleet-step", default=100, help="The fleet's step. Its window is ten steps.")
def main(rows: int, rounds: int, size: int, streams: int, fleet_step: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    baseline = learn_plant()
    values, labels = PLANT.run(max(rows, WINDOW + _RECOMPUTED_WINDOWS * STEP))
    points = (values - values.mean(axis=0)) / values.std(axis=0)

    river, recompute = "River's KMeans, a covariance for each regime", "Recomputing with SVD and scikit-learn"
    contenders = {
        "bsimon": engine_rounds(baseline, values, size, WINDOW, STEP, rows),
        river: river_rounds(points, labels),
        recompute: recompute_rounds(points, labels, STEP),
        "bsimon, step 1": engine_rounds(baseline, values, size, WINDOW, 1, _ROWS_AT_STEP_1),
        "Recomputing, step 1": recompute_rounds(points, labels, 1),
    }
    rivals = {river: "bsimon", recompute: "bsimon", "Recomputing, step 1": "bsimon, step 1"}
    if streams:
        window = 10 * fleet_step
        one, many = (f"bsimon, window {window:,}, {who}" for who in ("one stream", f"{streams:,} streams"))
        contenders[one] = engine_rounds(baseline, values, size, window, fleet_step, rows)
        contenders[many] = engine_rounds(baseline, values, size, window, fleet_step, rows, streams)
        rivals[many] = one

    # The first round compiles and warms up.
    measured = np.array([[next(contender) for contender in contenders.values()] for _ in range(rounds + 1)])
    costs = dict(zip(contenders, measured[1:].T, strict=True))
    print(
        f"{PLANT.features} features, {PLANT.regimes} regimes, window {WINDOW:,}, step {STEP}, batches of "
        f"{size:,} rows. CPU time: the median of {rounds} rounds, and their range.\n"
    )
    print_table(
        ("Work", "Rows a second", "Times as long", "as"),
        (
            (name, spread(1 / cost, ",.0f"), spread(cost / costs[rivals[name]], ".1f"), rivals[name])
            if name in rivals
            else (name, spread(1 / cost, ",.0f"), "", "")
            for name, cost in costs.items()
        ),
    )
    print_hardware()


if __name__ == "__main__":
    main()
