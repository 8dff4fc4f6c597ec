import numpy as np
import pytest

from bsimon.core.span import Span
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.sample import STRETCH, ThinnedSample
from tests.support.engines import batch, engine, feed, readings, windows, write_table


def send(target, keys):
    return target.ingest(batch(readings(len(keys)), keys=keys), 0.0)


@pytest.mark.parametrize("shared", [False, True])
def test_keys_that_come_once_evict_nothing_and_lock_no_newcomer_out(shared, tmp_path):
    baseline = {"file": write_table(tmp_path / "healthy.csv", readings(1000))} if shared else {"size": 600}
    target = engine(limits={"streams": 50}, baseline=baseline)
    send(target, ["old"] * 20)
    for part in range(10):
        send(target, [*(f"junk-{part}-{n}" for n in range(10_000)), "new"])
    snapshot = target.snapshot(0.0)
    assert len(snapshot.keys) == 50
    assert snapshot.rows[[snapshot.keys.index(key) for key in ("old", "new")]].tolist() == [20, 9]
    assert snapshot.accepted + snapshot.rejected["stream_limit"] == 100_030
    assert set(windows([send(target, ["new"] * 700)])["stream"]) == {"new"}


def test_established_streams_keep_their_places():
    target = engine(limits={"streams": 2})
    send(target, ["a", "b"] * 10)
    assert send(target, ["c"] * 100).rejections[0].reason == "stream_limit"
    assert target.snapshot(0.0).keys == ("a", "b")


def test_an_overlong_key_is_rejected():
    output = send(engine(), ["a", "x" * 300, None])
    assert (output.accepted, output.rejections[0].reason) == (2, "key_length")


def test_states_past_the_limit_are_rejected():
    target = engine(baseline={"size": 5000})
    feed(target, readings(1100), states=[str(n) for n in range(1100)])
    assert target.snapshot(0.0).rejected == {"state_limit": 100}


def test_too_many_features_are_refused_with_advice():
    names = tuple(f"f{n}" for n in range(1100))
    (rejection,) = engine().ingest(batch(np.ones((1, 1100)), features=names), 0.0).rejections
    assert rejection.reason == "feature_limit"
    assert "more than 1,024 features; choose some" in rejection.example


def sample_of(rows, size):
    sample = ThinnedSample(budget=1 << 20, tail=(Span(3000),))
    for start in range(0, rows, size):
        number = np.arange(start, min(start + size, rows))
        zeros = np.zeros(len(number), np.int64)
        sample.add(
            RowBlock(("x",), number[:, None] * 1.0, zeros, number, zeros, number, number, number, zeros > 0)
        )
    return sample.rows()


def test_a_long_baseline_keeps_even_stretches_and_its_tail_whatever_the_batching():
    kept = sample_of(500_000, 777)
    assert np.array_equal(kept.values, sample_of(500_000, 500_000).values)
    assert len(kept) * 64 <= (1 << 20) + 3000 * 64
    assert np.array_equal(kept.number[-3000:], np.arange(497_000, 500_000))
    assert set(np.diff(kept.number[kept.breaks][:-1])) == {32 * STRETCH}


def test_keys_that_come_once_do_not_keep_out_a_machine_in_the_same_batch():
    keys = [f"stray {number}" for number in range(30)] + ["pump"] * 700
    output = engine(limits={"streams": 20}).ingest(batch(readings(730), keys=keys), 0.0)
    assert [output.windows.keys[stream] for stream in output.windows.stream] == ["pump", "pump"]
    assert [(rejection.reason, rejection.count) for rejection in output.rejections] == [("stream_limit", 11)]
