from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA

from bsimon.core.simulation import Fault
from bsimon.monitor.engine.output import SCORES, Alert
from bsimon.monitor.page import live
from bsimon.monitor.page.history import MOST_WINDOWS
from bsimon.monitor.page.orders import Orders
from bsimon.monitor.page.regime_map import regime_map
from bsimon.monitor.page.stream import stream_view
from tests.support.engines import engine, feed, readings, seconds, windows
from tests.support.snapshots import alert_of, status_of


def flags(text):
    return np.array([letter == "x" for letter in text])


def test_the_fleet_is_ranked_by_state_and_then_drift_across_monitors():
    pumps = status_of("ab", scores=dict.fromkeys(SCORES, np.array([0.1, 0.7])))
    fans = status_of(
        "cdeg",
        name="fan",
        scores=dict.fromkeys(SCORES, np.array([0.4, np.nan, 0.6, np.nan])),
        stale=flags(".x.."),
        firing=(alert_of("e", 5),),
        scored=flags("x.x."),
    )

    def keys(**selection):
        return "".join(each["stream"] for each in live.fleet([pumps, fans], selection, Orders())["items"])

    assert (keys(), keys(state="healthy"), keys(search="PUMP"), keys(search="d")) == (
        "edgbca",
        "bca",
        "ba",
        "d",
    )
    assert (keys(sort="name"), keys(sort="peak")[:4], keys(sort="first")[0]) == ("abcdeg", "beca", "e")
    assert keys(offset="500") == keys()
    assert live.fleet([fans], {"state": "stale"}, Orders())["counts"]["waiting"] == 1


def test_an_alert_is_paired_with_its_end_and_one_that_stands_comes_first():
    old = Alert("a", 1, None, "firing", "a: too old to be among the recent", raised_at=1.0, id="a")
    changes = [
        Alert("b", row, None, ("firing", "resolved")[row % 2], "b: hot", raised_at=row, id=str(row // 2))
        for row in range(1, 6)
    ]
    listed = live.alerts([status_of("ab", firing=(old,), recent=tuple(changes))], {}, Orders())["items"]
    spans = [(each["fired"]["row"], each["resolved"] and each["resolved"]["row"]) for each in listed]
    assert spans == [(1, None), (4, 5), (2, 3)]
    assert listed[1]["summary"] == "hot"


def test_the_map_has_the_baseline_s_principal_components_whatever_comes_later():
    values = readings(2000, faults=(Fault("position", start=1200, feature=3, size=8),))
    monitor = engine(details=True, baseline={"size": 400})
    feed(monitor, values[:1000])
    before = regime_map(monitor.detail(""))
    feed(monitor, values[1000:])
    detail = monitor.detail("")
    after = regime_map(detail, blamed=["vibration"])

    reference = PCA(2).fit_transform(detail.baseline.points)
    for old, new, expected in zip(before["axes"], after["axes"], reference.T, strict=False):
        assert old["baseline"] == new["baseline"]
        assert abs(np.corrcoef(new["baseline"], expected)[0, 1]) > 0.9999
    sensor = after["axes"][2]
    shown = sensor["centre"] + sensor["spread"] * np.array(sensor["now"])
    np.testing.assert_allclose(shown, values[detail.recent.rows - 1, 3], atol=0.006 * sensor["spread"])


def test_a_long_history_is_thinned_but_keeps_its_worst_and_its_last_window():
    values = readings(20_000, faults=(Fault("position", start=3000, stop=3100, feature=3, size=8),))
    monitor = engine(details=True, window={"size": 200, "step": 1})
    scored = windows(feed(monitor, values, times=seconds(len(values))))
    detail = monitor.detail("")
    history = stream_view({}, detail, [], dict)["detail"]["history"]
    assert len(history["row"]) <= MOST_WINDOWS < len(detail.history.row)
    assert history["row"][-1] == 20_000
    np.testing.assert_allclose(max(history["drift"]), scored["drift"].max(), rtol=1e-4)
    assert history["seconds"][-1] == seconds(20_000)[-1] / 1e9

    backwards = replace(detail, history=replace(detail.history, time=detail.history.time[::-1]))
    assert stream_view({}, backwards, [], dict)["detail"]["history"]["seconds"] is None


def test_each_window_keeps_the_band_of_its_time_and_tells_of_alerts_whose_lines_are_lost():
    values = readings(9000, faults=(Fault("position", start=8000, feature=3, size=8),))
    monitor = engine(details=True, alerts={"settle_after": 300})
    scored = windows(feed(monitor, values))
    history = stream_view({}, monitor.detail(""), [], dict)["detail"]["history"]
    assert len(set(history["bsi_low"])) > 1
    for edge in ("bsi_low", "bsi_high"):
        np.testing.assert_allclose(history[edge], scored[edge], rtol=1e-4)
    settled = scored["row"][scored["changed"]][0]
    assert history["spans"]["change"] == [(settled, 9000)]
    assert history["spans"]["drift"][-1][1] == settled
