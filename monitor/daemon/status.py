"""What the endpoints know of a monitor."""

from dataclasses import dataclass, field

from monitor.engine.output import Snapshot


@dataclass(frozen=True)
class Storage:
    """How a monitor fares with its disk."""

    checkpointed_at: float | None = None
    is_checkpoint_failing: bool = False
    failures: int = 0
    """Writes that failed."""
    damage: int = 0
    """Faults found in what was stored."""


@dataclass(frozen=True)
class Status:
    """A monitor at one moment. Any thread may read it."""

    name: str
    source: str
    source_up: bool
    queued_bytes: int
    failures: int
    snapshot: Snapshot
    storage: Storage = field(default_factory=Storage)
    problem: str = ""
    """Why it takes no rows, if it could not start or cannot write its journal."""
