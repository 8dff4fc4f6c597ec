"""Other cores, for when many streams learn at once. Learning is mostly Python, so threads would not help.

Nothing rests on a child process. Whoever needs a result makes the call if no child has, and so gets the same.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from bsimon.monitor.child import Child, ChildFailed
from bsimon.monitor.spare import spare_processes

Result = TypeVar("Result")

_SECONDS_A_CHILD = 2.0
"""Of work, which repay its start."""
_IDLE_SECONDS = 3.0
_MOST_CHILDREN = 7
"""More would only wait for the part that the engine does itself."""
_JOBS_A_CORE = 3
_PATIENCE = 3
"""A child that takes so many times the usual is still starting, or is stuck."""


class Job(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        """`work` must change nothing, since it may be done twice."""
        self.work = work
        self.results: list[Result] = []
        self.is_submitted = False
        self.tried = threading.Event()


class ChildPool:
    def __init__(self) -> None:
        self._queue: deque[Job[Any]] = deque()
        self._changed = threading.Condition()
        self._children = self._started = 0
        """Those that live, and those that this spell of work has had."""
        self._seconds: deque[float] = deque(maxlen=8)
        """What the latest jobs took in this process."""
        self._spell_seconds, self._busy_at = 0.0, -math.inf

    def prepare(self, coming: int) -> int:
        """A job is due, and so many more after it. Start children if that pays.

        Returns how many of the coming jobs should be submitted by now.
        """
        with self._changed:
            if not coming:
                return 0
            if time.monotonic() - self._busy_at > _IDLE_SECONDS + self._usual_seconds():
                self._spell_seconds, self._started = 0.0, self._children
            self._busy_at = time.monotonic()
            # What has been done counts too, since a file may bring its streams a few at a time.
            self._spell_seconds += self._usual_seconds()
            worth = (self._spell_seconds + coming * self._usual_seconds()) / _SECONDS_A_CHILD
            if self._started < (wanted := int(min(worth, coming, _MOST_CHILDREN))):
                for _ in range(min(wanted - self._started, spare_processes() - self._children)):
                    with suppress(RuntimeError):  # No more threads are allowed.
                        threading.Thread(target=self._feed_child, name="learning", daemon=True).start()
                        self._children += 1
                self._started = wanted
            return _JOBS_A_CORE * (self._children + 1) if self._children else 0

    def submit(self, job: Job[Any]) -> None:
        with self._changed:
            job.is_submitted = True
            self._queue.append(job)
            self._changed.notify()

    def withdraw(self, job: Job[Any]) -> bool:
        """Says whether it was still queued."""
        with self._changed:
            if is_queued := job in self._queue:
                self._queue.remove(job)
            return is_queued

    def result(self, job: Job[Result]) -> Result:
        """Raises what its work raises."""
        if job.is_submitted and not self.withdraw(job):
            # While a child is at it, this core takes later ones.
            while not job.tried.is_set() and (other := self._next(0)):
                with suppress(Exception):  # It is raised again for whoever needs the result.
                    other.results.append(self._timed(other.work))
                other.tried.set()
            job.tried.wait(_PATIENCE * self._usual_seconds())
        return job.results[0] if job.results else self._timed(job.work)

    def _usual_seconds(self) -> float:
        """The median, since a first job also loads or compiles kernels."""
        return sorted(self._seconds)[(len(self._seconds) - 1) // 2] if len(self._seconds) > 1 else 0.0

    def _timed(self, work: Callable[[], Result]) -> Result:
        began = time.monotonic()
        result = work()
        with self._changed:
            self._seconds.append(time.monotonic() - began)
        return result

    def _next(self, seconds: float) -> Job[Any] | None:
        with self._changed:
            return self._queue.popleft() if self._changed.wait_for(lambda: self._queue, seconds) else None

    def _feed_child(self) -> None:
        with suppress(ChildFailed), Child() as child:
            while job := self._next(_IDLE_SECONDS):
                try:
                    job.results += child.call(job.work)
                finally:
                    job.tried.set()
        with self._changed:
            self._children -= 1


POOL = ChildPool()
"""All engines of a process share it."""
