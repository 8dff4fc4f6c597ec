"""What scoring returns."""

from dataclasses import dataclass
from typing import Literal

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.kinds import Kind as Kind

Reason = Literal["recovered", "settled", "accepted", "paused", "relearned", "removed"]
"""Why an alert ended. Only `recovered` means that the machine is back to normal."""


@dataclass(frozen=True)
class Cause:
    """One thing that changed. Regimes and features are indices; the caller has their names."""

    kind: Kind
    regime: int | None
    feature: int | None
    value: float
    expected: float
    """What `value` is in the baseline. Both are finite, and mean, by kind:

    occupancy: the regime's share of rows. volume: the feature's standard deviation. position: its mean.
    separation: the DBI. balance: the BSI. novelty: the share of rows that fit no regime, where `regime` is a
    new state's code, if any. transitions: the share of exits from `regime` that go to `other`, or, without
    `other`, the share that take a rare route; where `other` is the regime itself, its mean dwell in rows.
    dynamics: the feature's mean change between rows. correlation: its mean distance from what the other
    features predict, of which `other` weighs most. stuck: the share of rows that repeat the last reading.
    missing: the share of rows without a reading. trend: the feature's change per row.
    """
    other: int | None = None


Causes = tuple[Cause, ...]


@dataclass(frozen=True)
class Transition:
    """An alert that fired, fired again with news, or resolved. It may come at any row."""

    at: int
    """The index of that row in the block."""
    slot: int
    row: int
    """How many rows its stream has had."""
    kind: Literal["drift", "change"]
    reason: Reason | None
    """Why it resolved; None if it fired."""
    causes: Causes
    """Root first. When it resolves, they are as they were at its worst."""
    rows: int
    """Since its estimated onset."""
    nanoseconds: int

    @property
    def firing(self) -> bool:
        return self.reason is None


@dataclass(frozen=True)
class Scores:
    """The windows that a block of rows closed, in that order. Arrays are (windows,); NaN is undefined."""

    closed_by: Ints
    """The index, in the block, of the row whose arrival closed the window."""
    slot: Ints
    row: Ints
    time: Ints
    bsi: Floats
    bsi_radius: Floats
    dbi: Floats
    drift: Floats
    alerting: Flags
    changed: Flags
    bsi_low: Floats
    bsi_high: Floats
    transitions: tuple[Transition, ...]
    row_drift: Floats
    """For each row of the block; 0 unless it is past a limit or in an incident."""


@dataclass(frozen=True)
class BaselineFinding:
    """Something about a baseline that its owner should know."""

    STORED_AS = "Finding"

    kind: Literal["short", "outliers", "fault", "wanders", "flat", "empty", "cells"]
    feature: int | None = None
    rows: int = 0
    """short: how many it has. outliers, fault: how many were set aside."""
    first_row: int = 0
    """fault: where the stretch that was set aside starts, from 0."""
