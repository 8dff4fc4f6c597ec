"""The thread of one client."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any


class Lane(Executor):
    """Runs jobs in turn. The process does not wait for it: closing a client hangs while its broker does."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        self._jobs.put((partial(job, *arguments, **options), outcome))
        return outcome

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        """It ends after the jobs that it has."""
        self._jobs.put(None)

    def _work(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)
