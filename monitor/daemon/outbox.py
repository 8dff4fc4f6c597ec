"""Changes of alert state, on their way to listeners."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from bsimon.monitor.engine.output import Alert

log = logging.getLogger(__name__)

MOST_WAITING = 100_000
MOST_AT_ONCE = 1_000
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Transition:
    monitor: str
    sequence: int
    """Counts a monitor's transitions from 1, across restarts. One that is offered again has the same."""
    alert: Alert
    outbox: "Outbox | None" = field(default=None, compare=False, repr=False)
    """The one that offered it."""


Listener = Callable[[Sequence[Transition]], Awaitable[None]]
"""Is offered each transition of a monitor at least once and in order, also across kill -9.

To return is to have taken them for good. If it raises, they are offered again, and the error is logged, so
it must hold no secret. It runs on the event loop, and holds up nothing however long it awaits.
"""


class Follower(ABC):
    """A listener that sees how much waits for it, and says when and how much it is offered."""

    def __init__(self) -> None:
        self.outboxes: dict[Outbox, str] = {}
        """Those that serve it, with its name in each. They keep this up to date."""

    def waiting(self, monitors: Container[str]) -> int:
        return sum(box.waiting(name) for box, name in self.outboxes.items() if box.monitor in monitors)

    @property
    @abstractmethod
    def most_at_once(self) -> int: ...

    @abstractmethod
    async def ready(self, monitor: str) -> None:
        """Transitions gather until this returns."""

    @abstractmethod
    async def __call__(self, transitions: Sequence[Transition]) -> None: ...


@dataclass(frozen=True)
class Backlog:
    """An outbox at one moment."""

    last: int = 0
    alerts: tuple[Alert, ...] = ()
    """The latest, which some listener has yet to take."""
    taken: tuple[tuple[str, int], ...] = ()


class Outbox:
    """One monitor's transitions, and how far each listener has come."""

    def __init__(self, monitor: str, backlog: Backlog) -> None:
        self.last = backlog.last
        self.taken = dict(backlog.taken)
        self.monitor = monitor
        self._alerts = deque(backlog.alerts, MOST_WAITING)
        self._couriers: dict[str, tuple[Listener, asyncio.Task[None], asyncio.Event]] = {}

    def __len__(self) -> int:
        return len(self._alerts)

    def waiting(self, name: str) -> int:
        return min(self.last - self.taken.get(name, self.last), len(self))

    def backlog(self) -> Backlog:
        return Backlog(self.last, tuple(self._alerts), tuple(self.taken.items()))

    def add(self, alerts: Sequence[Alert]) -> None:
        self._alerts += alerts
        self.last += len(alerts)
        for _, _, news in self._couriers.values() if alerts else ():
            news.set()

    def mark(self, taken: Mapping[str, int]) -> None:
        """Say how far every listener has come, and forget what all of them have taken."""
        self.taken = {name: min(sequence, self.last) for name, sequence in taken.items()}
        wanted = self.last - min(self.taken.values(), default=self.last)
        while len(self._alerts) > wanted:
            self._alerts.popleft()

    def serve(self, listeners: Mapping[str, Listener]) -> None:
        """A name stands for a listener across restarts. A new one begins with what is waiting."""
        self.mark({name: self.taken.get(name, self.last - len(self)) for name in listeners})
        for name, (listener, _, _) in list(self._couriers.items()):
            if listeners.get(name) != listener:
                self._dismiss(name)
        for name in listeners.keys() - self._couriers.keys():
            news = asyncio.Event()
            task = asyncio.create_task(self._carry(name, listeners[name], news))
            self._couriers[name] = listeners[name], task, news
            if isinstance(follower := listeners[name], Follower):
                follower.outboxes[self] = name

    def close(self) -> None:
        for name in list(self._couriers):
            self._dismiss(name)

    def _dismiss(self, name: str) -> None:
        listener, task, _ = self._couriers.pop(name)
        task.cancel()
        if isinstance(listener, Follower):
            del listener.outboxes[self]

    async def _carry(self, name: str, listener: Listener, news: asyncio.Event) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            while not self.waiting(name):
                news.clear()
                await news.wait()
            if isinstance(listener, Follower):
                await listener.ready(self.monitor)
            offer = self._offer(
                name, listener.most_at_once if isinstance(listener, Follower) else MOST_AT_ONCE
            )
            try:
                await listener(offer)
            except Exception as error:
                if pause == FIRST_RETRY_SECONDS:
                    log.warning("%s: %s failed, and will be tried again: %s", self.monitor, name, error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
            else:
                pause = FIRST_RETRY_SECONDS
                self.mark(self.taken | {name: offer[-1].sequence})

    def _offer(self, name: str, most: int) -> list[Transition]:
        forgotten = self.last - len(self)
        if (missed := forgotten - self.taken[name]) > 0:
            log.error("%s: %s is too far behind, and has missed %d alerts", self.monitor, name, missed)
            self.taken[name] = forgotten
        start = self.taken[name] - forgotten
        alerts = enumerate(islice(self._alerts, start, start + most), self.taken[name] + 1)
        return [Transition(self.monitor, sequence, alert, self) for sequence, alert in alerts]
