"""What the endpoints know of a monitor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bsimon.core.arrays import Floats
from bsimon.monitor.alerts.sender import DeliveryStats
from bsimon.monitor.engine.output import Snapshot


@dataclass(frozen=True)
class Storage:
    """The health of a monitor's state store."""

    checkpointed_at: float | None = None
    is_checkpoint_failing: bool = False
    failures: int = 0
    """Writes that failed."""
    damage: int = 0
    """Faults found in what was stored."""


@dataclass(frozen=True, slots=True)
class Measures:
    """Of a sample of one stream's last window. NaN is unknown."""

    ecp: float
    timescale: float
    """The slowest, in rows."""
    features: tuple[str, ...]
    gpe: Floats
    """(features,)"""


@dataclass(frozen=True)
class Status:
    """A monitor at one moment. Any thread may read it."""

    name: str
    source: str
    source_up: bool
    queued_bytes: int
    failures: int
    snapshot: Snapshot
    saturated_seconds: float = 0.0
    storage: Storage = field(default_factory=Storage)
    problem: str = ""
    """Why it takes no rows, if it could not start or cannot write its journal."""
    measures: Mapping[str, Measures] = field(default_factory=dict)
    """By key, for the streams that have been measured."""
    notifiers: Mapping[str, DeliveryStats] = field(default_factory=dict)
    """By name, those that its alerts go to."""
    source_detail: str = ""
    """Why no rows can arrive, if the source is down and has said."""
    timezone: str | None = None
