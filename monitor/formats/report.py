"""What a decoder has to say besides its rows."""

from collections.abc import Callable
from operator import itemgetter
from typing import Literal

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import Rejection

Reason = Literal["syntax", "columns", "encoding", "size", "time", "key", "empty"]
_MOST_NOTES = 200


class Report:
    """Collects rejections and notes until the next batch takes them."""

    def __init__(self) -> None:
        self.unit = "line"
        """What the numbers of records count."""
        self._rejections: dict[str, tuple[int, int, str]] = {}
        """For each reason: how many, the number of the first, and its cause."""
        self.faults = 0
        """How many records have ever been skipped for more than being empty."""
        self.worst = (0, "")
        """The most that were skipped at once, and why."""
        self._notes: list[str] = []
        self._topics: set[str] = set()

    def reject(self, reason: Reason, number: int, cause: str, count: int = 1) -> None:
        if reason != "empty":
            self.faults += count
            self.worst = max(self.worst, (count, f"{self.unit} {number}: {cause}"), key=itemgetter(0))
        earlier, first, its_cause = self._rejections.get(reason, (0, number, cause))
        self._rejections[reason] = (
            earlier + count,
            min(first, number),
            cause if number < first else its_cause,
        )

    def reject_all(self, reason: Reason, bad: Flags, numbers: Ints, cause: Callable[[int], str]) -> None:
        """Count the flagged records; `cause` describes the one at an index."""
        if count := int(np.count_nonzero(bad)):
            first = int(bad.argmax())
            self.reject(reason, int(numbers[first]), cause(first), count)

    def note(self, text: str, topic: str = "") -> None:
        """Say something, once for each text or topic."""
        if (topic or text) not in self._topics and len(self._topics) < _MOST_NOTES:
            self._topics.add(topic or text)
            self._notes.append(text)

    def withdraw(self) -> bool:
        """Forget the rejections, since their records will be read again. Returns whether there were any."""
        rejections, self._rejections = self._rejections, {}
        return bool(rejections)

    def take(self) -> tuple[tuple[Rejection, ...], tuple[str, ...]]:
        rejections = tuple(
            Rejection(reason, count, f"{self.unit} {number}: {cause}")
            for reason, (count, number, cause) in self._rejections.items()
        )
        taken = rejections, tuple(self._notes)
        self._rejections, self._notes = {}, []
        return taken


def quote(text: str | bytes, most: int = 60) -> str:
    """A piece of input, short and safe to show."""
    if isinstance(text, bytes):
        text = text[: 4 * most + 4].decode(errors="replace")
    return repr(text if len(text) <= most else text[:most] + "...")


def setting(key: str, value: str = "") -> str:
    """Names a setting for both kinds of user: `--date-order dmy (fields.date_order)`."""
    section, name = key.split(".")
    flag = "--" + (section if name == "type" else name.replace("_", "-"))
    return f"{flag} {value} ({key})" if value else f"{flag} ({key})"
