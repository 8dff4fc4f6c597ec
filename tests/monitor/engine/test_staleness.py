import numpy as np

from tests.support.engines import batch, engine, readings


def test_a_silent_stream_alerts_once_loses_its_scores_and_recovers():
    target, values = engine(), readings(760)
    target.ingest(batch(values[:700]), 1000.0)
    assert not target.tick(1299.0).alerts
    assert np.isfinite(target.snapshot(1299.0).scores["bsi"]).all()

    (alert,) = target.tick(1300.0).alerts
    assert (alert.kind, alert.status, alert.row) == ("stale", "firing", 700)
    assert alert.summary == "no rows have arrived for 5m"
    assert not target.tick(1400.0).alerts
    stream = target.snapshot(1400.0).stream(0)
    assert (stream["status"], stream["bsi"], stream["regimes"]) == ("stale", None, [])

    (alert,) = target.ingest(batch(values[700:710]), 1500.0).alerts
    assert (alert.kind, alert.status) == ("stale", "resolved")
    assert not target.snapshot(1500.0).scored.any()
    target.ingest(batch(values[710:]), 1501.0)
    assert target.snapshot(1501.0).scored.all()


def test_a_slow_stream_is_allowed_ten_usual_gaps():
    target = engine()
    for arrival in range(20):
        target.ingest(batch(readings(1)), 600.0 * arrival)
    assert not target.tick(600.0 * 28).alerts
    assert target.tick(600.0 * 30).alerts


def test_stale_after_is_honoured_and_a_key_that_came_once_is_not_missed():
    target = engine(alerts={"stale_after": "2s"})
    target.ingest(batch(readings(21), keys=["pump"] * 20 + ["stray"]), 0.0)
    assert [alert.stream for alert in target.tick(2.5).alerts] == ["pump"]
