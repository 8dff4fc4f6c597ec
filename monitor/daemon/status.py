"""What the endpoints know of a monitor."""

from dataclasses import dataclass

from monitor.engine.output import Snapshot


@dataclass(frozen=True)
class Status:
    """A monitor at one moment. Any thread may read it."""

    name: str
    source: str
    source_up: bool
    queued_bytes: int
    failures: int
    snapshot: Snapshot
