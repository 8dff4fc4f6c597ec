"""A second Python process, which makes calls for this one.

`multiprocessing` will not do: it either forks a process that has threads, or runs the user's script again.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar, cast

Result = TypeVar("Result")

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def _installation(package: Path) -> int:
    """It differs once any source file has been replaced, by an upgrade or in a checkout."""
    total = 0
    for folder, inner, names in os.walk(package, followlinks=True):
        inner[:] = set(inner) - {"__pycache__"}
        with suppress(OSError):
            total += sum(Path(folder, name).stat().st_mtime_ns for name in names if name.endswith(".py"))
    return total


_INSTALLATION = _installation(Path(__file__).parents[1])


class ChildFailed(Exception):
    """It could not start, or has ended."""


class Child:
    """It ends when it is closed or this process ends, even by `kill -9`."""

    def __init__(self) -> None:
        # A notebook's path has "", which by now may stand for a folder of data.
        path = filter(os.path.isabs, map(str, sys.path))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *path],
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
            requests.write(pickle.dumps((_INSTALLATION, work), pickle.HIGHEST_PROTOCOL))
            requests.flush()
            return cast(list[Result], pickle.load(answers))
        except Exception as error:
            raise ChildFailed from error


def serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    requests = SimpleQueue[Callable[[], Any]]()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        work, results = requests.get(), []
        with suppress(Exception):
            results.append(work())
        answers.write(pickle.dumps(results, pickle.HIGHEST_PROTOCOL))
        answers.flush()


def _listen(requests: SimpleQueue[Callable[[], Any]]) -> None:
    """End the process, even within a call, once the parent has gone or is of another release."""
    try:
        while True:
            installation, work = pickle.load(sys.stdin.buffer)
            if installation != _INSTALLATION:
                return
            requests.put(work)
    finally:
        os._exit(0)
