"""A second Python process, which makes calls for this one.

`multiprocessing` will not do: it either forks a process that has threads, or runs the user's script again.
"""

import atexit
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar, cast

Result = TypeVar("Result")

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_INSTALLED_AT = Path(__file__).stat().st_mtime_ns


class ChildFailed(Exception):
    """It could not start, or has ended."""


class Child:
    """It ends when it is closed or this process exits. If this one is killed, it ends after its call."""

    def __init__(self) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise ChildFailed from error
        atexit.register(self._process.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        atexit.unregister(self._process.kill)
        self._process.kill()
        with suppress(OSError), self._process:  # This closes its pipes, and waits for it.
            pass

    def call(self, work: Callable[[], Result]) -> list[Result]:
        """The result of `work`, or none if that raised. Both are pickled. Raises ChildFailed."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        try:
            requests.write(pickle.dumps((_INSTALLED_AT, work), pickle.HIGHEST_PROTOCOL))
            requests.flush()
            return cast(list[Result], pickle.load(answers))
        except Exception as error:
            raise ChildFailed from error


def serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:
        installed_at, work = pickle.load(sys.stdin.buffer)
        if installed_at != _INSTALLED_AT:  # bsimon was upgraded under the running parent.
            return
        results = []
        with suppress(Exception):
            results.append(work())
        answers.write(pickle.dumps(results, pickle.HIGHEST_PROTOCOL))
        answers.flush()
