"""One notifier in the daemon: what it is told, and when."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bsimon.monitor.daemon.outbox import Follower, Outbox, Transition
from bsimon.monitor.daemon.sender import Sender
from bsimon.monitor.daemon.status import Tally
from bsimon.monitor.daemon.told import Told
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.sentences import about
from bsimon.monitor.notify.base import Notifier
from bsimon.monitor.notify.notice import Notice

TEND_SECONDS = 1.0
RETRY_REMINDER_SECONDS = 5.0
RESOLVED_REPEATS = 5


@dataclass(frozen=True)
class Audience:
    """What a config says of one channel."""

    notifier: Notifier
    monitors: frozenset[str]
    site: str


@dataclass(frozen=True)
class _Resolved:
    """The end of an alert, which is repeated for a while."""

    notice: Notice
    until: float
    outbox: Outbox | None
    """None if the channel ended the alert itself."""


class Channel(Follower):
    """It outlives reloads, so a mended address gets what has queued up."""

    def __init__(
        self, name: str, audience: Audience, told: Told, standing: Callable[[str], Sequence[Alert] | None]
    ) -> None:
        """`standing` gives a monitor's alerts, or None unless it runs."""
        super().__init__()
        self.audience = audience
        self.sender = Sender(name, audience.notifier)
        self._told, self._standing = told, standing
        self._turn = asyncio.Lock()
        self._resolved: dict[tuple[str, str, str], _Resolved] = {}
        self._own_queue = 0
        self._tending: asyncio.Task[None] | None = None

    @property
    def most_at_once(self) -> int:
        return self.audience.notifier.MOST_AT_ONCE

    def tally(self) -> Tally:
        queued = self.waiting(self.audience.monitors)
        return Tally(
            self.sender.delivered, self.sender.failures, self.sender.dropped, queued + self._own_queue
        )

    def change(self, audience: Audience) -> None:
        self.audience = audience
        self.sender.change(audience.notifier)

    def begin(self) -> None:
        self._tending = self._tending or asyncio.create_task(self._tend())

    def close(self) -> None:
        if self._tending:
            self._tending.cancel()

    async def ready(self, monitor: str) -> None:
        if monitor in self.audience.monitors:
            await self.sender.pace.rest()

    async def __call__(self, transitions: Sequence[Transition]) -> None:
        if transitions[0].monitor in self.audience.monitors:
            async with self._turn:
                site = self.audience.site
                notices = [Notice(each.monitor, each.alert, site, each.sequence) for each in transitions]
                await self._tell(notices, transitions[0].outbox)

    async def _tell(self, notices: Sequence[Notice], outbox: Outbox | None = None) -> None:
        """An alert is noted as standing from before its start is sent until after its end is."""
        await self._told.note(notice for notice in notices if notice.alert.firing)
        await self.sender.deliver(notices)
        latest = {notice.identity: notice for notice in notices}
        ended = [notice for notice in latest.values() if not notice.alert.firing]
        await self._told.note(ended)
        if interval := self.audience.notifier.REPEAT_SECONDS:
            until = time.monotonic() + RESOLVED_REPEATS * interval
            for identity in latest:
                self._resolved.pop(identity, None)
            self._resolved |= {notice.identity: _Resolved(notice, until, outbox) for notice in ended}

    async def _tend(self) -> None:
        remind_at = 0.0
        while True:
            async with self._turn:
                for monitor in self._told.standing.keys() - self.audience.monitors:
                    await self._withdraw(monitor)
                for monitor in self._told.withdrawn & self.audience.monitors:
                    await self._reinstate(monitor)
                if (interval := self.audience.notifier.REPEAT_SECONDS) and time.monotonic() >= remind_at:
                    pause = interval if await self._remind() else RETRY_REMINDER_SECONDS
                    remind_at = time.monotonic() + pause
            await asyncio.sleep(TEND_SECONDS)

    async def _withdraw(self, monitor: str) -> None:
        why, now = "no longer watched, as the config has changed", time.time()
        ends = [
            Alert(stream, 0, None, "resolved", about(stream, why), kind=kind, raised_at=now)
            for stream, kind in sorted(self._told.standing[monitor])
        ]
        if ends:
            self._told.withdrawn.add(monitor)
            await self._tell_own(monitor, ends)
        del self._told.standing[monitor]

    async def _reinstate(self, monitor: str) -> None:
        if (alerts := self._standing(monitor)) is not None:
            await self._tell_own(monitor, alerts)
            self._told.withdrawn.discard(monitor)
            await self._told.save()

    async def _tell_own(self, monitor: str, alerts: Sequence[Alert]) -> None:
        self._own_queue = len(alerts)
        await self._tell([Notice(monitor, alert, self.audience.site) for alert in alerts])
        self._own_queue = 0

    async def _remind(self) -> bool:
        """Returns whether all went out. None is queued, since the next reminder says the same."""
        now, site = time.monotonic(), self.audience.site
        # An outbox leaves with its partition, on whose next owner the alert may have fired again.
        self._resolved = {
            identity: each
            for identity, each in self._resolved.items()
            if each.until > now and (each.outbox is None or each.outbox in self.outboxes)
        }
        latest = {identity: each.notice for identity, each in self._resolved.items()}
        for monitor in self.audience.monitors:
            standing = [Notice(monitor, alert, site) for alert in self._standing(monitor) or ()]
            latest |= {notice.identity: notice for notice in standing}
        notices, size = list(latest.values()), self.most_at_once
        for start in range(0, len(notices), size):
            if await self.sender.attempt(notices[start : start + size]):
                return False
        return True
