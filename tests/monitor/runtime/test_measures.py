import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from bsimon.core.gpe import gpe
from bsimon.core.recent import Excerpt
from bsimon.monitor import metrics
from bsimon.monitor.engine.output import Alert, NamedCause
from bsimon.monitor.runtime.measures import slowest_timescale
from bsimon.monitor.runtime.sampler import REFRESH_SECONDS, _Schedule
from bsimon.monitor.runtime.status import Measures
from tests.support.daemon import Scrape
from tests.support.readings import monitor_yaml, readings
from tests.support.snapshots import HOSTILE_NAMES, status_of

FEATURES = ["flow", "pressure", "vibration"]
STATES = """
  - name: states
    source: {type: http}
    fields: {state: s}
    baseline: {size: 2000}
    window: {size: 1000, step: 100}
"""


def two_states(rows, timescale, seed=0):
    """A symmetric chain, whose second eigenvalue is 1 - 2 * the chance of a switch."""
    switches = np.random.default_rng(seed).random(rows) < (1 - math.exp(-1 / timescale)) / 2
    return (switches.cumsum() % 2).astype(np.int16)


def sample_of(labels, stride=1):
    rows = np.arange(0, len(labels), stride)
    return Excerpt(rows + 1, np.zeros((len(rows), 0), np.float32), labels[rows])


def scrape(status):
    return Scrape(b"".join(metrics.render([status])[0]).decode())


def test_the_daemon_exports_measures_of_the_last_rows_until_it_relearns(start_daemon):
    table = readings(1000, ("a", "b"))
    daemon = start_daemon("monitors:\n" + monitor_yaml() + STATES)
    daemon.post("/ingest/pumps", table.write_csv())
    daemon.post("/ingest/states", pl.DataFrame({"s": two_states(4000, 5)}).write_ndjson())
    daemon.wait_for(lambda: len(daemon.scrape().select("bsimon_ecp_p_value")) == 2)
    slowest = daemon.wait_for(lambda: daemon.scrape().value("bsimon_slowest_timescale_rows"))
    assert slowest == pytest.approx(5, rel=0.3)

    scraped = daemon.scrape()
    expected = gpe(table.filter(pump="b").select(FEATURES).tail(256).to_numpy()).entropy
    found = [scraped.value("bsimon_gpe", stream="b", feature=name) for name in FEATURES]
    assert found == pytest.approx(expected, abs=1e-5)
    assert scraped.value("bsimon_ecp_p_value", stream="b") < 0.05

    assert daemon.post("/api/v1/relearn?stream=b", "").status == 200
    assert {each.labels["stream"] for each in daemon.scrape().select("bsimon_gpe")} == {"a"}


@pytest.mark.parametrize(("timescale", "stride", "lag"), [(5, 1, 1), (10, 1, 3), (80, 8, 1)])
def test_the_slowest_timescale_is_in_rows_whatever_the_stride(timescale, stride, lag):
    samples = [sample_of(two_states(1000 * stride, timescale, seed), stride) for seed in range(30)]
    assert np.mean([slowest_timescale(each, lag) for each in samples]) == pytest.approx(timescale, rel=0.1)


@pytest.mark.parametrize(
    "sample",
    [
        pytest.param(sample_of(two_states(1000, 200)), id="too slow for the sample"),
        pytest.param(sample_of(two_states(32_000, 5), 32), id="too fast for its stride"),
        pytest.param(sample_of(np.append(two_states(500, 5), two_states(500, 5) + 2)), id="no way back"),
        pytest.param(sample_of(np.arange(1000) // 3 % 200), id="few rows a state"),
        pytest.param(sample_of(np.zeros(1000, np.int16)), id="one state"),
    ],
)
def test_a_timescale_that_the_sample_cannot_show_is_unknown(sample):
    assert math.isnan(slowest_timescale(sample, 1))


def test_only_streams_with_new_rows_get_a_turn_and_the_longest_wait_goes_first():
    schedule = _Schedule(
        None, visits={"old": (2, 1), "idle": (0, 700), "older": (1, 1), "just": (9, 1), "gone": (0, 1)}
    )
    snapshot = status_of(["old", "idle", "older", "just", "new"]).snapshot
    assert [key for _, key, _ in schedule.due(snapshot, 8 + REFRESH_SECONDS)] == ["new", "older", "old"]
    assert "gone" not in schedule.visits


def test_measures_are_absent_when_unknown_or_stale_and_bounded(monkeypatch):
    measures = Measures(0.5, math.nan, HOSTILE_NAMES, np.linspace(0, 1, len(HOSTILE_NAMES)))
    status = status_of("abc", scored=np.array([False, True, True]))
    status = replace(status, measures={"a": measures, "b": measures})
    scraped = scrape(status)
    assert [each.labels["stream"] for each in scraped.select("bsimon_ecp_p_value")] == ["b"]
    assert tuple(each.labels["feature"] for each in scraped.select("bsimon_gpe")) == HOSTILE_NAMES
    assert not scraped.select("bsimon_slowest_timescale_rows")
    monkeypatch.setattr(metrics, "MOST_LISTED", 3)
    assert len(scrape(status).select("bsimon_gpe")) == 3


def test_causes_are_ranked_without_a_series_twice():
    causes = tuple(NamedCause("position", None, name, 1, 0, "") for name in "xxyzuvw")
    status = status_of("a", firing=(Alert("a", 1, None, "firing", "", causes),))
    ranks = [(each.labels["feature"], each.value) for each in scrape(status).select("bsimon_alert_cause")]
    assert ranks == [("x", 1), ("y", 2), ("z", 3), ("u", 4), ("v", 5)]
