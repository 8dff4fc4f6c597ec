"""Threads for blocking calls. The process does not wait for them at its end, since a client may hang."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]


class SerialThread:
    """Runs jobs one at a time, in the order in which they were given. It ends with its last reference."""

    def __init__(self, name: str) -> None:
        self._jobs: _Jobs = SimpleQueue()
        threading.Thread(target=_work, args=[self._jobs], name=name, daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        outcome: Future[Result] = Future()
        self._jobs.put((job, outcome))
        return outcome

    async def run(self, job: Callable[[], Result]) -> Result:
        import asyncio  # Reading a config imports this module, and should stay quick.

        return await asyncio.wrap_future(self.submit(job))


async def run_aside(job: Callable[[], Result]) -> Result:
    """On a thread of its own. `asyncio.to_thread` has only a few, which scrapes need."""
    return await SerialThread("aside").run(job)


def _work(jobs: _Jobs) -> None:
    for job, outcome in iter(jobs.get, None):
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(job())
            except Exception as error:
                outcome.set_exception(error)
        del job, outcome  # They may hold a large batch, and the next job may be long in coming.
