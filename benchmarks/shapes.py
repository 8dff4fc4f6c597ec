"""Learning baselines, scoring a wide table, and replaying a frame from Python. Times are CPU time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import polars as pl

import bsimon
from benchmarks.engines import batch, learn
from benchmarks.report import chosen, print_hardware, print_table
from benchmarks.speed import Rounds, engine_rounds, spread, timed
from benchmarks.synthetic import stamps
from benchmarks.workload import BATCH_ROWS, PLANT, STEP, WINDOW, learn_plant
from bsimon.core.simulation import Plant
from bsimon.monitor.batch import Labels
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine import baselines, pool
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.learning import DEFAULT_ROWS
from bsimon.monitor.spare import spare_processes
from bsimon.monitor.state.baseline_file import BASELINE_FILE

Lines = Iterator[tuple[str, str, str]]

_PLANTS = 24
_STREAMS = 1_000
_WIDE_ROWS = 20_000
_FRAME_ROWS = 5_000_000


def in_turn(contenders: list[Iterator[Any]], rounds: int) -> list[np.ndarray]:
    """Each one's figures. A first round compiles and warms up, and is left out."""
    return list(np.array([[next(each) for each in contenders] for _ in range(rounds + 1)])[1:].swapaxes(0, 1))


def learning(seed: int, rounds: int) -> Lines:
    """From a stream's first row until it is watched. Each round has new plants, of 1 to 6 regimes."""

    def each_round() -> Rounds:
        for first in count(seed, _PLANTS):
            engine, times = Engine(ScoringConfig(), saves=False), stamps(DEFAULT_ROWS, 1)
            batches = [
                batch(
                    Plant(own, features=8, regimes=1 + own % 6, memory=own % 4 * 0.3)
                    .run(DEFAULT_ROWS)
                    .values,
                    Labels(np.zeros(DEFAULT_ROWS, np.int64), (str(own),)),
                    times,
                )
                for own in range(first, first + _PLANTS)
            ]
            seconds, _ = timed(lambda rows, engine=engine: engine.ingest(rows, 0.0), batches)
            assert not engine.snapshot(0.0).learning.any(), "a stream has not learned"
            yield seconds / _PLANTS

    [seconds] = in_turn([each_round()], rounds)
    yield "Learning 2,000 rows of 8 features", f"{spread(1e3 * seconds, '.1f')} ms", ""


def fleet(seed: int, rounds: int) -> Lines:
    """Streams that become ready together, by the clock. Child processes start anew in each round."""
    plants = [Plant(own, features=8, regimes=1 + own % 6) for own in range(seed, seed + _PLANTS)]
    recordings = np.stack([plant.run(DEFAULT_ROWS).values for plant in plants], axis=1)
    rows = batch(
        recordings[:, np.arange(_STREAMS) % _PLANTS].reshape(-1, 8),
        Labels(np.tile(np.arange(_STREAMS), DEFAULT_ROWS), tuple(map(str, range(_STREAMS)))),
        stamps(DEFAULT_ROWS, 1).repeat(_STREAMS),
    )

    def each_round(children: int) -> Iterator[tuple[float, float]]:
        while True:
            engine = Engine(ScoringConfig(), saves=False)
            engine.ingest(rows[:-_STREAMS], 0.0)
            with (
                patch.object(baselines, "POOL", pool.ChildPool()),
                patch.object(pool, "spare_processes", lambda: children),
            ):
                began = time.perf_counter()
                own, _ = timed(partial(engine.ingest, now=0.0), [rows[-_STREAMS:]])
                elapsed = time.perf_counter() - began
            assert not engine.snapshot(0.0).learning.any(), "a stream has not learned"
            yield elapsed, own

    alone, shared = in_turn([each_round(0), each_round(spare_processes())], rounds)
    for measure, one, many in zip(
        ("by the clock", "CPU of the main process"), alone.T, shared.T, strict=True
    ):
        yield (
            f"{_STREAMS:,} such streams on {1 + spare_processes()} cores, {measure}",
            f"{spread(many, '.1f')} s",
            f"{spread(one / many, '.2f')} times as fast as on one",
        )


def width(seed: int, rounds: int) -> Lines:
    plants = [Plant(seed, features=features, regimes=4) for features in (64, 256)]
    inputs = [
        (learn(batch(replace(plant, machine=1).run(10_000).values)), plant.run(_WIDE_ROWS).values)
        for plant in plants
    ]
    for window, step in ((WINDOW, STEP), (2_000, 100), (2_000, 20)):
        contenders = [engine_rounds(*own, BATCH_ROWS, window, step, _WIDE_ROWS) for own in inputs]
        narrow, wide = in_turn(contenders, rounds)
        yield (
            f"256 features, window {window:,}, step {step}",
            f"{spread(1e6 * wide, '.1f')} µs a row",
            f"{spread(wide / narrow, '.1f')} times the cost at 64",
        )


def frame(seed: int, rounds: int) -> Lines:
    """The whole call, with fitting the model and making the result, against the engine's scoring alone."""
    baseline, values = learn_plant(), replace(PLANT, machine=2 + seed).run(_FRAME_ROWS).values
    bare = pl.DataFrame(values, list(batch(values).features), orient="row")
    dated = bare.with_columns(ts=pl.Series(stamps(len(bare), 1)).cast(pl.Datetime("ns")), pump=pl.lit("p1"))

    def replays(table: pl.DataFrame, **options: object) -> Rounds:
        while True:
            yield timed(lambda rows: bsimon.replay(rows, window=WINDOW, step=STEP, **options), [table])[
                0
            ] / len(table)

    with TemporaryDirectory() as folder:
        BASELINE_FILE.save(baseline, path := Path(folder, "baseline"))
        in_memory, *others = in_turn(
            [
                engine_rounds(baseline, values, BATCH_ROWS, WINDOW, STEP, len(values)),
                replays(bare, baseline=path),
                replays(dated.rechunk(), baseline=path, key="pump"),
            ],
            rounds,
        )
    for name, cost in zip(("readings alone", "with times and a key"), others, strict=True):
        yield (
            f"A frame of {len(values):,} rows, {name}",
            f"{spread(1 / cost, ',.0f')} rows a second",
            f"{spread(in_memory / cost, '.0%')} of the rate in memory",
        )


TRIALS: dict[str, Callable[[int, int], Lines]] = {
    "learning": learning,
    "fleet": fleet,
    "width": width,
    "frame": frame,
}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--only", type=click.Choice(list(TRIALS)), multiple=True)
@click.option("--seed", default=1_000, help="Of the first plant.")
@click.option("--rounds", default=5, help="Each figure is their median, with their range.")
def main(only: tuple[str, ...], seed: int, rounds: int) -> None:
    lines = (line for name in chosen(TRIALS, only) for line in TRIALS[name](seed, rounds))
    print_table(("Work", "Result", "Ratio"), lines)
    print_hardware()


if __name__ == "__main__":
    main()
