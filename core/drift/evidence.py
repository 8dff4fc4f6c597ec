"""What a stream shows at one row, as a diagnosis takes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints, Singles
from bsimon.core.drift.changes import BOUND, BY_MEAN, LEAST
from bsimon.core.drift.charts import CENTRE, WORST
from bsimon.core.drift.detector import AGE, MODE, RECENT_ROWS, SEEN, Detector, Streams
from bsimon.core.drift.experience import Start
from bsimon.core.drift.signals import LEVEL, NEW_STATE, SENSOR_SIGNALS, STUCK
from bsimon.core.results import Cause, Causes, Kind
from bsimon.core.scaler import Scaler

FEWEST_REPEATS = 3
_KINDS = get_args(Kind)
_UNFIT = 3.0
"""In deviations."""


class Finding(NamedTuple):
    cause: Cause
    strength: float
    """As a share of its limit."""
    size: float
    """In deviations. It tells whether a fault has grown."""
    rows: int
    """Since it began."""


@dataclass(frozen=True)
class Evidence:
    """The arrays are (L,), for the stream's lanes."""

    detector: Detector
    scaler: Scaler
    stream: Streams
    out: Flags
    strength: Floats
    shifts: Floats
    """From the `usual` ones."""
    usual: Floats
    charts: Ints
    """Which chart shows each best, or `BY_MEAN`."""

    @staticmethod
    def of_drift(
        detector: Detector, scaler: Scaler, stream: Streams, ratios: Singles, hold: float
    ) -> "Evidence":
        """Against the stream's experience, given its charts' `ratios`, (C, L)."""
        # A large fault shows in full only in the shortest average.
        charts = np.where(ratios[0] >= 1, 0, ratios.argmax(axis=0))
        places = charts + (charts == detector.scales) * max(stream.progress[MODE], 0)
        strength, centres = ratios.max(axis=0).astype(float), stream.lanes[CENTRE].astype(float)
        shifts = stream.averages[places, np.arange(len(places))] - centres
        out = (stream.lanes[WORST] > 0) & (strength >= hold)
        return Evidence(detector, scaler, stream, out, strength, shifts, centres, charts)

    @staticmethod
    def of_change(detector: Detector, scaler: Scaler, stream: Streams, start: Start) -> "Evidence":
        """Against the frozen baseline, and what has been accepted since."""
        centres, (least, most) = stream.lanes[CENTRE], stream.changes[LEAST:]
        usual = np.where(least < most, np.clip(centres, least, most), start.centres)
        out, shifts = stream.changes[BOUND] != 0, centres - usual
        strength = np.maximum(np.abs(shifts) / start.frozen, out * (1 + detector.bounds.counts))
        return Evidence(detector, scaler, stream, out, strength, shifts, usual, np.full(len(out), BY_MEAN))

    def by_sensor(self, lanes: NDArray[Any]) -> NDArray[Any]:
        """(..., L) as (..., signals, D)."""
        width = len(self.stream.last_row)
        return lanes[..., : SENSOR_SIGNALS * width].reshape(*lanes.shape[:-1], SENSOR_SIGNALS, width)

    def averages_on(self, chart: int) -> Singles:
        """(L,). On the modes' chart, they are those of the present mode."""
        return np.asarray(self.stream.averages[chart + (chart == self.detector.scales) * self.mode])

    def memory_of(self, signal: int) -> NDArray[Any]:
        layout, stream = self.detector.layout, self.stream
        places, memory = (
            (layout.memory, stream.memory) if signal < NEW_STATE else (layout.tallies, stream.tallies)
        )
        return memory[places[signal] : places[signal + 1]]

    @cached_property
    def age(self) -> int:
        return int(self.stream.progress[AGE])

    @cached_property
    def mode(self) -> int:
        """Of the last row that had one."""
        return int(self.stream.modes[SEEN].argmax())

    @cached_property
    def recent(self) -> Floats:
        """(n, D) the last rows' levels, newest first."""
        places = (self.age - 1 - np.arange(min(self.age, RECENT_ROWS - 1))) % RECENT_ROWS
        levels = self.stream.recent[places].astype(float)
        least, most = self.by_sensor(self.stream.changes[LEAST:])[:, LEVEL]
        if np.any(least < most):  # A stay elsewhere in what was accepted is no part of this fault.
            away = (np.clip(levels, least, most) - self.by_sensor(self.usual)[LEVEL]) * (least < most)
            levels -= away * (np.abs(away) > _UNFIT)
        return levels

    @cached_property
    def weights(self) -> Floats:
        """(D, D): by how much each line's sensor moves each column's prediction, in any mode."""
        weights = np.abs(self.detector.signals.error.echoes).max(axis=0)
        np.fill_diagonal(weights, 0)
        return np.asarray(weights[:, : len(weights)])

    @cached_property
    def unfit(self) -> Flags:
        """(n,) the recent rows in which several sensors are far out together."""
        far = np.abs(self.recent - self.by_sensor(self.usual)[LEVEL]) > _UNFIT
        return np.asarray(far.sum(axis=1) >= max(2, min(3, len(self.scaler.centre) // 2)))

    @property
    def is_broad(self) -> bool:
        return bool(self.unfit[:4].sum() >= 2)

    @cached_property
    def is_frozen(self) -> Flags:
        """(D,) which sensors have begun to repeat a reading at which they do not rest."""
        return np.asarray(self.memory_of(STUCK)[: len(self.stream.last_row)] >= FEWEST_REPEATS)


def onset(newest_first: Floats) -> int:
    """For how many of the last rows a mean other than 0 is likeliest."""
    return int(np.argmax(np.cumsum(newest_first) ** 2 / np.arange(1, len(newest_first) + 1))) + 1


def store_causes(table: Floats, findings: list[Finding]) -> None:
    table[:] = 0
    for line, (cause, *_) in zip(table, findings, strict=False):
        indices = [-1 if index is None else index for index in (cause.regime, cause.feature, cause.other)]
        line[:] = _KINDS.index(cause.kind) + 1, cause.value, cause.expected, *indices


def stored_causes(table: Floats) -> Causes:
    causes = []
    for kind, value, expected, *indices in table[table[:, 0] > 0].tolist():
        regime, feature, other = (None if index < 0 else int(index) for index in indices)
        causes.append(Cause(_KINDS[int(kind) - 1], regime, feature, value, expected, other))
    return tuple(causes)
