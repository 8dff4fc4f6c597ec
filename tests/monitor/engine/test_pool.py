"""Child processes learn the baselines of a fleet, and change no result."""

import os
import threading
from functools import partial

import numpy as np
import pytest

from bsimon.monitor.child import Child
from bsimon.monitor.engine import baselines, pool
from tests.support.engines import SECOND, START, alerts, batch, engine, readings

KEYS = [f"pump {number}" for number in range(12)]
ROWS = 2600


@pytest.fixture
def eager(monkeypatch):
    """A pool that starts a child at once, and leaves it all the jobs that are submitted."""
    monkeypatch.setattr(pool, "spare_processes", lambda: 1)
    monkeypatch.setattr(pool, "_SECONDS_A_CHILD", 1e-9)
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 1.0)
    monkeypatch.setattr(baselines, "POOL", own := pool.ChildPool())
    submit = own.submit

    def submit_and_wait(job):
        submit(job)
        while not job.tried.wait(0.05) and own._children:
            pass

    monkeypatch.setattr(own, "submit", submit_and_wait)
    yield
    for thread in threading.enumerate():
        if thread.name == "learning":
            thread.join()
    assert not own._children
    assert not own._queue


def run(quota):
    """Each pump has a fault, but for one that has no readings to learn from."""
    values = np.stack([readings(ROWS, seed=seed) for seed in range(len(KEYS))], axis=1)
    values[2300:, :, 1] += 5 * values[:, :, 1].std(axis=0)
    values[:, 7] = np.nan
    times, target = (START + SECOND * np.arange(ROWS)).repeat(len(KEYS)), engine()
    target.waiting.quota = quota
    outputs = [target.ingest(batch(values.reshape(-1, 4), times, KEYS * ROWS), 0.0)]
    outputs += [target.catch_up(key) for key in target.waiting_rows()]
    notes, end = [note for output in outputs for note in output.notes], target.snapshot(0.0)
    told = [alert.to_dict() for alert in alerts(outputs)]
    assert len(told) >= len(KEYS) - 1
    assert any("no baseline can be learned" in note for note in notes)
    return told, notes, end.scores, end.bands, b"".join(target.save().data)


@pytest.mark.parametrize("quota", [np.inf, 0], ids=["at once", "in turns"])
@pytest.mark.parametrize("survives", [100, 2])
def test_results_do_not_depend_on_what_a_child_learns(request, monkeypatch, quota, survives):
    monkeypatch.setattr(pool, "spare_processes", lambda: 0)
    expected, answers, call = run(quota), [], Child.call

    def watched(child, work):
        answers.append(call(child, work if len(answers) < survives else partial(os._exit, 1)))
        return answers[-1]

    request.getfixturevalue("eager")
    monkeypatch.setattr(Child, "call", watched)
    np.testing.assert_equal(run(quota), expected)
    assert sum(map(len, answers)) >= min(survives, 7)


def test_a_few_quick_jobs_start_no_child():
    own = pool.ChildPool()
    for coming in range(20, -1, -1):
        assert own.prepare(coming) == 0
        assert own.result(pool.Job(os.getpid)) == os.getpid()
