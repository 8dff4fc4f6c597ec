"""What the shards of one monitor in one daemon have in common."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.outbox import Listener
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import Survey

FROZEN_SECONDS = 3.0
"""Half of the shortest session that brokers allow by default."""


class Pulse:
    """Notices that the process has stood still, after which its partitions may be another's."""

    def __init__(self) -> None:
        self._beaten_at = self._thawed_at = time.monotonic()

    def beat(self) -> None:
        now = time.monotonic()
        if now - self._beaten_at > FROZEN_SECONDS:
            self._thawed_at = now
        self._beaten_at = now

    def is_steady_since(self, moment: float) -> bool:
        self.beat()
        return moment >= self._thawed_at


@dataclass
class Worker:
    config: MonitorConfig
    scoring: ScoringThread
    listeners: Mapping[str, Listener]
    scratch: Path | None
    """Where local copies of blobs go. None is the temporary folder."""
    checkpoint_seconds: float = 60.0
    survey: Survey | None = None
    """The last one that found the topic, with its state topic in order."""
    pulse: Pulse = field(default_factory=Pulse)
    held: int = 0
    # These count this daemon's own work. Totals that moved with a partition would be no counters.
    accepted: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    scoring_failures: int = 0
    write_failures: int = 0

    @property
    def source(self) -> KafkaSource:
        assert isinstance(self.config.source, KafkaSource)
        return self.config.source
