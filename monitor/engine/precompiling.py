"""On a first run, a child compiles the detector's kernel, while this process compiles all the others.

That kernel takes as long as they do together, is needed last, and depends on the number of sensors.
"""

import gc
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from bsimon.core import compiling
from bsimon.core.drift.stepping import advance
from bsimon.core.model import baseline_of_noise, compile_detector
from bsimon.core.simd import WIDTH, padded
from bsimon.monitor.child import Child, ChildFailed
from bsimon.monitor.spare import spare_processes

_LONGEST_WAIT_SECONDS = 120
_KERNEL: Any = advance

_lock = threading.Lock()
_expected: list[int] = []
"""Padded numbers of sensors, the latest last."""
_taken: dict[int, threading.Event] = {}
"""Those that a process has taken on. Each is set unless a child is still at it."""
_input_is_due = threading.Event()
_child_is_early = threading.Event()
"""Set while there is a child that began before any number was expected."""


def expect(sensors: int) -> None:
    """A model of so many sensors is likely to be fitted. While kernels are in the cache, nothing follows."""
    with _lock:
        _expected[:] = [*(width for width in _expected if width != padded(sensors)), padded(sensors)]


def expect_input() -> None:
    """The same, for input that has yet to be read. A child can get ready while the reader is compiled."""
    _input_is_due.set()


def _on_miss(function: Callable[..., Any]) -> None:
    if function is _KERNEL.py_func:
        own = threading.Event()
        own.set()
        with _lock:
            done = _taken.setdefault(_expected[-1], own) if _expected else own
        done.wait(_LONGEST_WAIT_SECONDS)
    elif (wanted := len(_expected) or _input_is_due.is_set()) and _may_start():
        _input_is_due.clear()
        for width in [_take() for _ in range(min(spare_processes(), wanted))]:
            if width is None:
                _child_is_early.set()
            try:
                threading.Thread(target=_feed_child, args=(width,), name="compiling", daemon=True).start()
            except RuntimeError:  # No more threads are allowed.
                _give_back(width)


def _may_start() -> bool:
    return not (_taken or _child_is_early.is_set() or _KERNEL.signatures) and _KERNEL.can_be_cached()


def _take() -> int | None:
    with _lock:
        width = next((width for width in reversed(_expected) if width not in _taken), None)
        if width is not None:
            _taken[width] = threading.Event()
        return width


def _feed_child(width: int | None) -> None:
    with suppress(ChildFailed), Child() as child:
        if width is None:
            child.call(partial(baseline_of_noise, WIDTH))
            width = _take()
        while width is not None:
            child.call(partial(_compile, width))
            _taken[width].set()
            width = _take()
    _give_back(width)


def _compile(width: int) -> None:
    """The child's garbage is left until the next job, since after the last nobody needs the memory."""
    if not gc.isenabled():
        gc.collect()
    gc.disable()
    compile_detector(width)


def _give_back(width: int | None) -> None:
    _child_is_early.clear()
    if width is not None:
        _taken[width].set()


compiling.providers.append(_on_miss)
if hasattr(os, "register_at_fork"):  # A fork has none of the threads, and would wait for them in vain.
    os.register_at_fork(after_in_child=_taken.clear)
