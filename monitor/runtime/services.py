"""What workers share."""

from collections import Counter
from dataclasses import dataclass, field

from bsimon.monitor.alerts.dispatcher import Dispatcher
from bsimon.monitor.threads import SerialThread

HUNG_AFTER_SECONDS = 600.0
"""Far above the longest normal job, which is to compile the kernels and fit a large baseline."""


class Services:
    """Of all workers in a daemon, which take turns on its threads."""

    def __init__(self) -> None:
        # Polars and the kernels release the interpreter lock, so decoding and scoring overlap.
        self.decoding, self.scoring = SerialThread("decoding"), SerialThread("scoring")
        self.dispatcher = Dispatcher()
        self.checkpoint_seconds = 60.0

    @property
    def is_hung(self) -> bool:
        return max(self.decoding.busy_seconds, self.scoring.busy_seconds) > HUNG_AFTER_SECONDS


@dataclass
class Totals:
    """Over one monitor's workers in this daemon, also those that have ended."""

    accepted: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    scoring_failures: int = 0
    workers: int = 1
    """How many there are now."""
