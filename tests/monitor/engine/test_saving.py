from itertools import pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bsimon.core.simulation import Fault
from bsimon.monitor.engine import baselines, spool, store
from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.blobs import BlobStore
from tests.support.engines import (
    SECOND,
    alerts,
    batch,
    engine,
    notes,
    readings,
    seconds,
    windows,
    write_table,
)

ROWS = 3000
FAULT = (Fault("position", start=1900, stop=2300, feature=3, size=8),)
WINDOWS = [{"size": 200, "step": 7}, {"size": "6m", "step": "30s"}]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Two machines, with stray stamps, a pause, missing readings, a new state and a fault that passes."""
    random = np.random.default_rng(0)
    values, times = readings(ROWS, faults=FAULT), seconds(ROWS)
    states = np.where(values[:, 0] > values[:, 0].mean(), "high", "low").tolist()
    states[2600:2620] = ["new"] * 20
    values[random.integers(ROWS, size=30), 1] = np.nan
    times[1500:] += 86_400 * SECOND
    times[[300, 1700]] = 0
    table = tmp_path_factory.mktemp("story") / "healthy.csv"
    write_table(table, readings(1000, machine=9), time=seconds(1000) // SECOND)
    return table, values, {"times": times, "keys": random.choice(["a", "b"], ROWS).tolist(), "states": states}


def rows(story, start, stop, *names):
    _, values, columns = story
    return batch(
        values[start:stop], **{name: columns[name][start:stop] for name in ("times", "keys", *names)}
    )


def stored(target):
    return b"".join(target.save().data)


def view(target, now):
    snapshot = target.snapshot(now)
    streams = [snapshot.stream(index) for index in range(len(snapshot.keys))]
    return streams, snapshot.firing, snapshot.recent, snapshot.accepted, snapshot.rejected


@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sets(st.integers(1, ROWS - 1) | st.sampled_from([301, 1501, 1701, 2100]), min_size=1, max_size=5),
    st.sampled_from(["own", "shared", "given"]),
    st.sampled_from(WINDOWS),
    st.booleans(),
)
def test_a_run_saved_and_loaded_at_any_row_equals_an_unbroken_one(
    story, tmp_path_factory, cuts, kind, window, lasting
):
    store = BlobStore(tmp_path_factory.mktemp("store")) if lasting else None
    config = {"window": window, "baseline": {"file": story[0]} if kind == "shared" else {"size": 600}}
    unbroken, broken = engine(**config), engine(store, **config)
    expected, found, edges = [], [], [0, *sorted(cuts), ROWS]
    for turn, (start, stop) in enumerate(pairwise(edges)):
        part, now = rows(story, start, stop, *["states"][: kind == "given"]), 1000.0 * turn
        for target, outputs in ((unbroken, expected), (broken, found)):
            outputs += target.ingest(part, now - 500 * (turn % 2)), target.tick(now)
        saved, broken = broken.save(), engine(store, **config)
        if store:
            store.collect(saved.blobs)
        loaded = broken.load(b"".join(saved.data), now)
        assert not loaded.alerts
        assert "afresh" not in notes([loaded])
        assert view(broken, now) == view(unbroken, now)
    np.testing.assert_equal(windows(found), windows(expected))
    assert alerts(found) == alerts(expected)
    assert {alert.status for alert in alerts(found) if alert.kind == "drift"} == {"firing", "resolved"}


def test_own_baselines_load_without_being_fitted_again(story, monkeypatch):
    source, target = engine(), engine()
    source.ingest(rows(story, 0, 1500), 0.0)
    monkeypatch.setattr(baselines, "fit", None)
    assert not target.load(stored(source), 0.0).notes
    assert target.snapshot(0.0).scored.all()


def test_a_checkpoint_writes_no_baseline_again(story, tmp_path, monkeypatch):
    target = engine(BlobStore(tmp_path))
    target.ingest(rows(story, 0, 1400), 0.0)
    blobs = target.save().blobs
    assert blobs == {path.name for path in tmp_path.iterdir()} != set()
    monkeypatch.setattr(BlobStore, "put", None)
    target.ingest(rows(story, 1400, 1800), 0.0)
    assert target.save().blobs == blobs


def test_state_cannot_be_read_once_the_engine_has_moved_on(story):
    target = engine()
    saved = target.save()
    target.ingest(rows(story, 0, 10), 0.0)
    with pytest.raises(RuntimeError, match="has changed"):
        list(saved.data)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(spool, "SPOOL_BYTES", 30_000)
    monkeypatch.setattr(store, "HELD_BYTES", 0)


@pytest.mark.parametrize("lasting", [False, True])
def test_rows_that_were_spooled_give_the_same_baseline(story, tmp_path, request, lasting):
    expected = engine().ingest(rows(story, 0, ROWS, "states"), 0.0)
    request.getfixturevalue("little_memory")
    store = BlobStore(tmp_path) if lasting else None
    target, found = engine(store), []
    for start in range(0, ROWS, 100):
        found.append(target.ingest(rows(story, start, start + 100, "states"), 0.0))
        if start == 900:
            data, target = stored(target), engine(store)
            assert any(tmp_path.iterdir()) == lasting
            target.ingest(batch(readings(2), keys=["c", "c"], states=["idle", "low"]), 0.0)
            target.load(data, 0.0)
    np.testing.assert_equal(windows(found), windows([expected]))


@pytest.mark.usefixtures("little_memory")
def test_a_full_disk_fails_the_checkpoint_and_loses_nothing(story, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    target = engine(BlobStore(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(BlobStore, "put", full)
        target.ingest(rows(story, 0, 1000), 0.0)
        with pytest.raises(OSError, match="No space"):
            target.save()
    later = engine(BlobStore(tmp_path))
    later.load(stored(target), 0.0)
    expected = engine().ingest(rows(story, 0, ROWS), 0.0)
    np.testing.assert_equal(windows([later.ingest(rows(story, 1000, ROWS), 0.0)]), windows([expected]))


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("cut", [1000, 1400], ids=["learning", "watched"])
def test_a_stream_whose_blobs_are_damaged_says_so_and_learns_again_only_if_it_was_learning(
    story, tmp_path, cut
):
    source, target = engine(BlobStore(tmp_path)), engine(BlobStore(tmp_path))
    source.ingest(rows(story, 0, cut), 0.0)
    data = stored(source)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[8:])
    outputs = [target.load(data, 0.0), target.ingest(rows(story, cut, ROWS), 0.0)]
    assert "damaged" in notes(outputs)
    assert target.snapshot(0.0).learning.tolist() == [cut == 1400] * 2


def test_the_store_keeps_what_is_needed_and_what_is_new(tmp_path):
    store = BlobStore(tmp_path)
    needed, unneeded = store.put(b"needed"), store.put(b"unneeded")
    store.collect(set())
    new = store.put(b"new")
    store.collect({needed})
    assert (store.get(needed), store.get(new, slice(1, 9))) == (b"needed", b"ew")
    for blob in (unneeded, "../elsewhere"):
        with pytest.raises(UserError):
            store.get(blob)


def test_the_daemons_own_downtime_makes_no_stream_stale():
    source, target = engine(), engine()
    source.ingest(batch(readings(20)), 1000.0)
    source.tick(1100.0)
    target.load(stored(source), 90_000.0)
    assert not target.tick(90_199.0).alerts
    assert target.snapshot(90_199.0).last_seen.tolist() == [1000.0]
    target.resume(180_000.0)
    assert not target.tick(180_000.5).alerts
    assert [alert.kind for alert in target.tick(180_001.0).alerts] == ["stale"]
