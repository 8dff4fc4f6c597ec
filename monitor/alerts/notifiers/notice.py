"""An alert as notifiers get it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

if TYPE_CHECKING:  # It brings NumPy, which reading a config must not.
    from bsimon.monitor.engine.output import Alert


@dataclass(frozen=True)
class Notice:
    monitor: str
    alert: "Alert"
    site: str
    """The address of the live page, without a last slash."""
    sequence: int | None = None
    """Its number in the notification log. A reminder or a test has none."""
    is_test: bool = False

    @property
    def identity(self) -> tuple[str, str, str]:
        """The same for an alert's firing and its end."""
        return self.monitor, self.alert.stream, self.alert.kind

    @property
    def is_acknowledged(self) -> bool:
        """Whether it stands, and people need not hear of it."""
        return self.alert.firing and self.alert.acknowledged

    @property
    def link(self) -> str:
        if self.is_test:
            return f"{self.site}/"
        place = {"monitor": self.monitor, "stream": self.alert.stream, "id": self.alert.id}
        return f"{self.site}/#/incident?{urlencode(place, quote_via=quote)}"


def headline(notices: Sequence[Notice]) -> str:
    if len(notices) == 1:
        return f"[{_state(notices[0]).upper()}] {notices[0].monitor}: {notices[0].alert.summary}"
    counts = sorted(Counter(map(_state, notices)).items())
    monitors = ", ".join(sorted({notice.monitor for notice in notices}))
    return f"{monitors}: " + " and ".join(f"{count:,} {status}" for status, count in counts)


def _state(notice: Notice) -> str:
    """A change is no call to act now, and an alert that was closed has not recovered."""
    alert = notice.alert
    if alert.firing:
        return "changed" if alert.kind == "change" else "firing"
    return "resolved" if alert.reason in (None, "recovered") else str(alert.reason)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
