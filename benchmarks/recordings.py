"""Months of real operation, and faults to plant in them. Times are in seconds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from benchmarks.synthetic import DAY, WEEK
from bsimon.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Recording:
    """An entry of `sets.json`, with its table."""

    name: str
    group: str
    baseline: int
    """Its first so many rows."""
    table: pl.DataFrame
    """`time`, the readings, and `label` where faults are known."""
    own: tuple[str, ...] = ()
    """The machine's own sensors, in which faults may be planted."""
    context: tuple[str, ...] = ()
    loss: tuple[str, float] | None = None
    """The sensor of its output, and the share of it that a loss leaves."""

    @cached_property
    def seconds(self) -> Ints:
        return self.table["time"].dt.epoch("s").to_numpy()

    @cached_property
    def period(self) -> float:
        return float(np.median(np.diff(self.seconds)))

    def weeks(self, rows: int) -> float:
        return rows * self.period / WEEK

    def between(self, start: float, stop: float) -> slice:
        return slice(*np.searchsorted(self.seconds, [start, stop]).tolist())

    def sensor(self, name: str) -> Floats:
        return self.table[name].cast(pl.Float64).to_numpy(writable=True)

    def with_readings(self, readings: Mapping[str, Floats]) -> Self:
        columns = [pl.Series(name, values).fill_nan(None) for name, values in readings.items()]
        return replace(self, table=self.table.with_columns(columns))

    @property
    def turning_point(self) -> int:
        """When lasting faults begin: two fifths of the way through the rows after the baseline."""
        return int(self.seconds[self.baseline + 2 * (len(self.table) - self.baseline) // 5])


def read_recordings(folder: Path) -> list[Recording]:
    def table(name: str) -> pl.DataFrame:
        return pl.read_csv(folder / f"{name}.csv.gz", try_parse_dates=True, infer_schema_length=None)

    entries = json.loads((folder / "sets.json").read_text())
    return [Recording(table=table(entry["name"]), **entry) for entry in entries]


def with_passing_faults(recording: Recording) -> tuple[Recording, list[tuple[str, int]]]:
    """A faulty day every three weeks, from the tenth day after the baseline; and each one's sensor and start.

    In turn a sensor is off by three deviations, sticks at its median, or gains one deviation of noise, all
    by the measure of its last four weeks. A day that lacks a tenth of its readings is passed over.
    """
    random, seconds = np.random.default_rng(0), recording.seconds
    faulty = {name: recording.sensor(name) for name in recording.own}
    planted = []
    for turn, day in enumerate(
        range(seconds[recording.baseline] + 10 * DAY, seconds[-1] - 2 * DAY, 3 * WEEK)
    ):
        start, name = day + int(random.integers(DAY)), str(random.choice(recording.own))
        readings = faulty[name][recording.between(start, start + DAY)]
        if np.count_nonzero(~np.isnan(readings)) * recording.period < 0.9 * DAY:
            continue
        usual = recording.sensor(name)[recording.between(start - 4 * WEEK, start)]
        sign, noise = random.choice([-1, 1]), random.standard_normal(len(readings))
        if turn % 3 == 1:
            readings[:] = np.nanmedian(usual)
        else:
            readings += np.nanstd(usual) * (noise if turn % 3 else 3 * sign)
        planted.append((name, start))
    return recording.with_readings(faulty), planted


def with_lasting_faults(recording: Recording) -> Iterator[tuple[Recording, str | None, int]]:
    """The first own sensor dies, steps by four deviations, or creeps that far in eight weeks.

    With each comes the kind of alert that must tell of it, None being either, and the time allowed.
    """
    name = recording.own[0]
    readings, age = recording.sensor(name), recording.seconds - recording.turning_point
    size = 4 * np.nanstd(readings)
    yield recording.with_readings({name: np.where(age < 0, readings, 0)}), "drift", 2 * DAY
    yield recording.with_readings({name: readings + np.where(age < 0, 0, size)}), "drift", 2 * DAY
    yield recording.with_readings({name: readings + size * (age / (8 * WEEK)).clip(0, 1)}), None, 8 * WEEK


def with_loss(recording: Recording) -> Recording:
    assert recording.loss
    (name, share), is_healthy = recording.loss, recording.seconds < recording.turning_point
    return recording.with_readings({name: recording.sensor(name) * np.where(is_healthy, 1, share)})
