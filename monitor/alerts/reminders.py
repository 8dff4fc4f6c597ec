"""What to send to a receiver that keeps the state of alerts, as Alertmanager does, and not their history."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.alerts.notifiers.base import Notifier
from bsimon.monitor.alerts.notifiers.notice import Notice

Identity = tuple[str, str, str]

RETRY_SECONDS = 5.0
LATE_SECONDS = 5.0
RESOLVED_REPEATS = 5


@dataclass(frozen=True)
class Sent:
    """The latest of one alert that the receiver was sent."""

    source: NotificationLog
    firing: Notice | None
    fired_at: float
    """When the receiver first had it."""
    resolved: Notice | None = None
    held_until: float = 0.0
    """A receiver tells nobody of an alert that ends as soon as it arrives. So one that arrives late is shown
    as firing for a while, even though it has ended."""
    forget_at: float = 0.0
    """Until when its end is repeated."""

    def notice(self) -> Notice:
        notice = self.firing if time.time() < self.held_until else self.resolved or self.firing
        assert notice
        return notice


class Reminders:
    def __init__(self) -> None:
        self.due_at = 0.0
        self._sent: dict[Identity, Sent] = {}

    def after(self, notices: Sequence[Notice], source: NotificationLog, notifier: Notifier) -> list[Sent]:
        """The state in which these leave each of their alerts. `record` it once the receiver has it."""
        now, states = time.time(), dict[Identity, Sent]()
        for notice in notices:
            last = states.get(notice.identity) or self._sent.get(notice.identity) or Sent(source, None, 0.0)
            if notice.alert.firing:
                is_new = last.resolved or not last.firing
                states[notice.identity] = Sent(source, notice, now if is_new else last.fired_at)
                continue
            is_late = last.firing and (
                last.fired_at > min(notice.alert.raised_at, last.firing.alert.raised_at + LATE_SECONDS)
            )
            held_until = last.fired_at + notifier.hold_seconds if is_late else 0.0
            forget_at = max(held_until, now) + RESOLVED_REPEATS * notifier.REPEAT_SECONDS
            states[notice.identity] = replace(
                last, resolved=notice, held_until=held_until, forget_at=forget_at
            )
        return list(states.values())

    def record(self, states: Iterable[Sent]) -> None:
        for state in states:
            self._sent[state.notice().identity] = state
            if state.held_until:
                self.due_at = min(self.due_at, state.held_until)

    def collect(
        self, logs: Collection[NotificationLog], name: str, site: str, notifier: Notifier
    ) -> list[Notice]:
        """The alerts that are firing or have lately ended. One with news in the queue is as last sent."""
        now, firing, queued = time.time(), dict[Identity, Notice](), set[Identity]()
        for log in (each for each in logs if each.is_owner):
            queued |= {(log.monitor, alert.stream, alert.kind) for alert in log.queues.get(name, {}).values()}
            if name in log.subscribers:
                firing |= {
                    (log.monitor, *key): Notice(log.monitor, alert, site) for key, alert in log.firing.items()
                }
        # Once a partition has moved, its alerts may have fired again under its next owner.
        self._sent = {
            key: sent
            for key, sent in self._sent.items()
            if sent.source in logs and (sent.forget_at > now or key in firing or key in queued)
        }
        holds = [sent.held_until for sent in self._sent.values() if sent.held_until > now]
        self.due_at = min([now + notifier.REPEAT_SECONDS, *holds])
        last_sent = {key: sent.notice() for key, sent in self._sent.items() if sent.source.is_owner}
        return [*(last_sent | {key: notice for key, notice in firing.items() if key not in queued}).values()]

    def retry_soon(self) -> None:
        self.due_at = min(self.due_at, time.time() + RETRY_SECONDS)
