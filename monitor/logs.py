"""The daemon's log: one line an event, on standard error."""

import logging
import re
import time
from collections import Counter

from bsimon.monitor.batch import Rejection

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class OneLineFormatter(logging.Formatter):
    """Names come from the data, so they must not be able to forge a line or steer a terminal."""

    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], super().formatMessage(record))


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(OneLineFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    set_level(level)


def set_level(level: str) -> None:
    logging.getLogger("bsimon").setLevel(level.upper())


class RejectionLog:
    """Logs rejected records. Past a few lines for a reason, the rest of a period's are only summed."""

    LINES = 10
    PERIOD_SECONDS = 60.0

    def __init__(self, log: logging.Logger, monitor: str) -> None:
        self._log = log
        self._monitor = monitor
        self._period_ends = 0.0
        self._lines: Counter[str] = Counter()
        self._unlogged: dict[str, Rejection] = {}

    def add(self, rejection: Rejection, now: float) -> None:
        self.tick(now)
        reason = rejection.reason
        self._lines[reason] += 1
        if self._lines[reason] <= self.LINES:
            self._write(rejection, "")
        else:
            earlier = self._unlogged[reason].count if reason in self._unlogged else 0
            self._unlogged[reason] = Rejection(reason, earlier + rejection.count, rejection.example)

    def tick(self, now: float) -> None:
        if now >= self._period_ends:
            self.flush()
            self._period_ends = now + self.PERIOD_SECONDS

    def flush(self) -> None:
        for rejection in self._unlogged.values():
            self._write(rejection, " more")
        self._unlogged.clear()
        self._lines.clear()

    def _write(self, rejection: Rejection, more: str) -> None:
        records = f"{rejection.count}{more} record{'' if rejection.count == 1 else 's'}"
        self._log.warning(
            "%s: rejected %s (%s): %s", self._monitor, records, rejection.reason, rejection.example
        )
