"""Threads for blocking calls. The process does not wait for them at its end, since a client may hang."""

import math
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

if TYPE_CHECKING:
    import asyncio

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class SerialThread:
    """Runs jobs one at a time, in the order of the calls. It ends with its last reference."""

    def __init__(self, name: str) -> None:
        self._queue = _Queue()
        threading.Thread(target=self._queue.work, name=name, daemon=True).start()
        weakref.finalize(self, self._queue.jobs.put, None)

    @property
    def busy_seconds(self) -> float:
        """How long the present job has taken."""
        return max(time.monotonic() - self._queue.began_at, 0.0)

    def submit(self, job: Callable[[*Arguments], Result], *arguments: *Arguments) -> Future[Result]:
        outcome: Future[Result] = Future()
        self._queue.jobs.put((partial(job, *arguments), outcome))
        return outcome

    def run(self, job: Callable[[*Arguments], Result], *arguments: *Arguments) -> "asyncio.Future[Result]":
        import asyncio  # Reading a config imports this module, and should stay quick.

        return asyncio.wrap_future(self.submit(job, *arguments))


async def run_aside(job: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """On a thread of its own. `asyncio.to_thread` has only a few, which scrapes need."""
    return await SerialThread("aside").run(job, *arguments)


class _Queue:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self.began_at = math.inf

    def work(self) -> None:
        for job, outcome in iter(self.jobs.get, None):
            self.began_at = time.monotonic()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)
            self.began_at = math.inf
            del job, outcome  # They may hold a large batch, and the next job may be long in coming.
