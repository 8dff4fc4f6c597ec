"""A child compiles the detector ahead, and no first run depends on it."""

import sys
import threading
from types import SimpleNamespace

import pytest

from bsimon.core.model import baseline_of_noise
from bsimon.monitor.child import Child
from bsimon.monitor.engine import precompiling


def join_compiling_threads():
    """One that outlived its test would take the next test's work, since they share the module's state."""
    for thread in threading.enumerate():
        if thread.name == "compiling":
            thread.join()


@pytest.fixture
def detector(monkeypatch):
    """Stands for the detector's kernel on a first run, with nine sensors and a core to spare."""
    join_compiling_threads()
    kernel = SimpleNamespace(py_func=object(), signatures=[], can_be_cached=lambda: True)
    fresh = {"_KERNEL": kernel, "_expected": [], "_taken": {}, "spare_processes": lambda: 1}
    fresh |= {"_input_is_due": threading.Event(), "_child_is_early": threading.Event()}
    for name, value in fresh.items():
        monkeypatch.setattr(precompiling, name, value)
    precompiling.expect(9)
    yield kernel
    join_compiling_threads()


def miss_kernels(detector):
    for function in (print, print, detector.py_func):
        precompiling._on_miss(function)
    assert precompiling._taken[16].is_set(), "it has waited in vain"


@pytest.mark.parametrize("can_be_cached", [True, False])
def test_a_child_compiles_it_once_if_the_cache_can_pass_it_on(monkeypatch, detector, can_be_cached):
    calls, detector.can_be_cached = [], lambda: can_be_cached
    monkeypatch.setattr(Child, "call", lambda _, work: calls.append(work.args))
    miss_kernels(detector)
    assert calls == [(16,)] * can_be_cached


def test_one_child_gets_ready_while_the_input_is_read_and_then_compiles_for_it(monkeypatch, detector):
    calls, is_read, is_done = [], threading.Event(), threading.Event()

    def call(child, work):
        is_read.wait(60)
        calls.append((child, work.func, work.args))
        if work.func is precompiling._compile:
            is_done.set()

    monkeypatch.setattr(Child, "call", call)
    precompiling._expected.clear()
    precompiling.expect_input()
    precompiling._on_miss(print)
    precompiling.expect(9)
    precompiling._on_miss(print)
    is_read.set()
    assert is_done.wait(60)
    child = calls[0][0]
    assert calls == [(child, baseline_of_noise, (8,)), (child, precompiling._compile, (16,))]


def test_nobody_waits_for_a_child_that_cannot_start(monkeypatch, detector, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    miss_kernels(detector)


def test_a_limit_on_threads_stops_no_first_run(monkeypatch, detector):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    miss_kernels(detector)
