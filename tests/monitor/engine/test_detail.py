import numpy as np
import pytest

from bsimon.core.simulation import Fault
from bsimon.monitor.engine import allowance
from tests.support.engines import NAMES, batch, engine, feed, readings, seconds, windows, write_table


def in_units(detail, excerpt):
    return detail.scaler.centre + detail.scaler.spread * excerpt.points


def test_a_detail_holds_the_recent_rows_and_the_baseline_with_their_regimes():
    values, states = readings(1000), np.array(["a", "a", "a", "b"] * 225 + ["new"] * 100)
    values[990, 2] = np.nan
    target = engine(details=True)
    feed(target, values[:599], states=states[:599].tolist())
    assert target.detail("") is target.detail("unknown") is None
    feed(target, values[599:], [7, 300], states=states[599:].tolist())
    detail = target.detail("")
    feed(target, values, states=states.tolist())

    assert (detail.features, detail.regimes, detail.regime_kind) == (NAMES, ("a", "b", "new"), "given")
    assert detail.recent.rows.tolist() == list(range(745, 1001))
    for excerpt in (detail.recent, detail.baseline):
        np.testing.assert_allclose(in_units(detail, excerpt), values[excerpt.rows - 1], rtol=1e-5, atol=1e-4)
        assert np.array_equal(np.array(detail.regimes)[excerpt.labels], states[excerpt.rows - 1])
    assert detail.p == pytest.approx([0.375, 0.125, 0.5])
    assert detail.baseline_p == pytest.approx([0.75, 0.25, 0], abs=0.01)
    assert detail.baseline_q.sum() == pytest.approx(1)
    assert detail.notes[0].startswith("baseline of 600 rows")


def test_details_change_no_score():
    values = readings(1500)
    np.testing.assert_equal(windows(feed(engine(details=True), values)), windows(feed(engine(), values)))


def test_the_history_keeps_the_last_windows_and_the_worst_of_the_old():
    values = readings(12_000, faults=(Fault("position", start=2000, stop=2050, feature=3, size=8),))
    target = engine(details=True, window={"size": 200, "step": 1})
    scored = windows(feed(target, values, times=seconds(12_000)))
    history = target.detail("").history
    at = np.searchsorted(scored["row"], history.row)
    for name in ("time", "bsi", "bsi_radius", "dbi", "drift", "alerting"):
        np.testing.assert_allclose(getattr(history, name), scored[name][at], rtol=1e-6)
    assert np.array_equal(history.row[-512:], scored["row"][-512:])
    assert history.drift.max() == pytest.approx(scored["drift"].max())
    assert history.row[0] < 700
    assert len(history.row) < 2000


def test_each_streams_details_shrink_as_the_fleet_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "_RECENT_BYTES", 80_000)
    monkeypatch.setattr(allowance, "_HISTORY_BYTES", 128_000)
    values = readings(3000)
    target = engine(details=True, baseline={"file": write_table(tmp_path / "healthy.csv", values)})
    target.ingest(batch(values[:2003], keys=["a"] * 2003), 0.0)
    target.ingest(batch(values[:80], keys=[str(number) for number in range(80)]), 0.0)
    for start, stop in ((2003, 2003), (2003, 2100)):
        target.ingest(batch(values[start:stop], keys=["a"] * (stop - start)), 0.0)
        detail = target.detail("a")
        assert detail.recent.rows.tolist() == [row for row in range(stop - 255, stop + 1) if row % 8 == 0]
        np.testing.assert_allclose(in_units(detail, detail.recent), values[detail.recent.rows - 1], atol=1e-3)
        assert detail.history.row[-4:].tolist() == list(range(50, stop + 1, 50))[-4:]
        assert len(detail.history.row) <= 32
