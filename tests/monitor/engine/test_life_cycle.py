import gc
import tracemalloc
import weakref

import numpy as np
import pytest

from bsimon.core.simulation import Fault
from bsimon.monitor.engine import learners, spool, store
from bsimon.monitor.errors import UserError
from tests.support.engines import alerts, batch, engine, feed, notes, readings, windows, write_table

VALUES = readings(4500, faults=(Fault("position", start=1300, feature=3, size=8),))


@pytest.fixture
def healthy(tmp_path):
    return {"file": write_table(tmp_path / "healthy.csv", readings(1500, machine=9))}


def send(target, key, start, stop, now=0.0):
    return target.ingest(batch(VALUES[start:stop], keys=[key] * (stop - start)), now)


@pytest.mark.parametrize("shared", [False, True])
def test_relearning_accepts_one_streams_behaviour_as_normal_for_good(shared, healthy):
    config, size = ({"baseline": healthy}, 2000) if shared else ({}, 600)
    target = engine(**config)
    for key in "ab":
        send(target, key, 0, 1500)
    assert [
        (alert.stream, alert.status) for alert in target.act(lambda to: to.relearn(["a"]), 0.0).alerts
    ] == [("a", "resolved")]
    assert [target.snapshot(0.0).stream(index)["status"] for index in (0, 1)] == ["learning", "alerting"]
    outputs = []
    for start, stop in ((1500, 1800), (1800, 3800), (3800, 4500)):
        old, target = target, engine(**config)
        outputs += target.load(old.save().data, 0.0), *(send(target, key, start, stop) for key in "ab")
    scored = windows(outputs)
    assert scored["row"][scored["stream"] == "a"][0] == 1500 + size + 50
    assert not alerts(outputs)
    snapshot = target.snapshot(0.0)
    assert (snapshot.alerting.tolist(), snapshot.shares.stream.tolist()) == ([False, True], [0, 0, 1, 1])


def test_relearning_while_learning_drops_the_rows_so_far():
    target, fresh = engine(), engine()
    send(target, "a", 0, 400)
    target.act(lambda to: to.relearn(None), 0.0)
    found, expected = (windows([send(each, "a", 1400, 2500)]) for each in (target, fresh))
    np.testing.assert_array_equal(found["bsi"], expected["bsi"])


def test_relearning_an_unknown_key_changes_nothing():
    target = engine()
    send(target, "a", 0, 700)
    with pytest.raises(UserError, match="no stream 'typo'"):
        target.act(lambda to: to.relearn(["a", "typo"]), 0.0)
    assert target.snapshot(0.0).scored.all()


def test_a_long_silent_stream_leaves_and_finds_its_baseline_on_its_return():
    config = {"limits": {"forget_after": "1h"}}
    old, target = engine(**config), engine(**config)
    send(old, "a", 0, 1500)
    old.tick(3599.0)
    left = old.tick(3600.0)
    assert [(alert.kind, alert.status) for alert in left.alerts] == [
        ("drift", "resolved"),
        ("stale", "resolved"),
    ]
    assert "its baseline is kept" in notes([left])
    assert old.snapshot(3600.0).keys == ()
    target.load(old.save().data, 4000.0)
    assert [alert.status for alert in send(target, "a", 1500, 1800, 4000.0).alerts] == ["firing"]


def test_in_a_full_table_only_an_abandoned_stream_yields_and_only_to_a_steady_key():
    target = engine(limits={"streams": 1})
    send(target, "old", 0, 700)
    assert not send(target, "early", 0, 100, 3599.0).accepted
    assert not send(target, "stray", 0, 9, 3600.0).accepted
    output = send(target, "new", 0, 10, 3600.0)
    assert (output.accepted, target.snapshot(3600.0).keys) == (10, ("new",))
    assert "old: had fallen silent" in notes([output])
    assert target.snapshot(3600.0).stream(0)["waiting"].startswith("has 10 of")


def growth(work, warm_up, rounds):
    """Bytes more in use after so many further rounds."""
    tracemalloc.start()
    for turn in range(warm_up + rounds):
        if turn == warm_up:
            before, _ = tracemalloc.get_traced_memory()
        work(turn)
    after, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return after - before


@pytest.mark.parametrize("shared", [False, True])
def test_keys_that_come_and_go_keep_memory_flat(shared, healthy):
    target = engine(details=True, limits={"forget_after": "10s"}, **({"baseline": healthy} if shared else {}))

    def visit(turn):
        keys = [f"{turn}-{number}" for number in range(20)] * 60
        assert target.ingest(batch(VALUES[:60].repeat(20, axis=0), keys=keys), 4.0 * turn).accepted == 1200

    assert growth(visit, 10, 50) < 200_000


def test_learning_for_many_streams_holds_few_rows_in_memory(monkeypatch):
    monkeypatch.setattr(spool, "SPOOL_BYTES", 1 << 20)
    monkeypatch.setattr(store, "HELD_BYTES", 0)
    target = engine(baseline={"size": 10_000})
    rows = batch(VALUES[:4000], keys=[str(number) for number in range(100)] * 40)
    assert growth(lambda _: target.ingest(rows, 0.0), 2, 100) < 2 << 20  # The rows take 35 MB.


def test_a_long_baseline_is_thinned_alike_whatever_the_batches_and_the_other_streams(monkeypatch):
    monkeypatch.setattr(learners, "KEYED_BUDGET", 1 << 20)
    values, config = readings(61_000), {"baseline": {"size": 60_000}}
    alone = feed(engine(**config), values, keys=["a"] * len(values))
    assert "of the baseline's 60,000 rows, spread evenly" in notes(alone)

    monkeypatch.setattr(spool, "SPOOL_BYTES", 1 << 20)
    target, outputs = engine(**config), []
    for start in range(0, len(values), 1000):
        outputs.append(target.ingest(batch(values[start : start + 1000], keys=["a"] * 1000), 0.0))
        send(target, "b", 0, 500)
        if start == 40_000:
            old, target = target, engine(**config)
            target.load(old.save().data, 0.0)
    np.testing.assert_equal(windows(outputs), windows(alone))


def test_an_engine_that_is_let_go_frees_its_memory_at_once():
    old, target = engine(), engine()
    send(old, "a", 0, 700)
    gc.disable()
    try:
        target.load(old.save().data, 0.0)
        fleets = [weakref.ref(each._fleet) for each in (old, target)]
        del old, target
        assert [fleet() for fleet in fleets] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("section", [{"regimes": {"count": 1001}}, {"limits": {"streams": 1_000_001}}])
def test_settings_past_the_limits_are_refused(section):
    with pytest.raises(ValueError, match="less than or equal to 1000"):
        engine(**section)
