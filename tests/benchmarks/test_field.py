import numpy as np
import polars as pl
import pytest

from benchmarks.field import alerts_of, batadal_score, bsi_band, labelled, ordinary
from benchmarks.recordings import Recording, with_passing_faults
from benchmarks.synthetic import DAY, HOUR, stamps
from bsimon.monitor.engine.output import WindowScores

HOURS = 24 * 7 * 22
TABLE = pl.DataFrame(
    {"time": stamps(HOURS, HOUR).astype("M8[ns]"), "heat": np.random.default_rng(0).normal(size=HOURS)}
)
PLAIN = Recording("plain", "ordinary", 24 * 14, TABLE, own=("heat",))


def line(hour, status, kind="drift", **more):
    return {"second": PLAIN.seconds[hour], "status": status, "kind": kind, **more}


def test_passing_faults_change_their_own_days_alone():
    faulty, planted = with_passing_faults(PLAIN)
    changed = faulty.sensor("heat") != PLAIN.sensor("heat")
    assert len(planted) == 7
    assert changed.sum() == 7 * 24
    assert all(changed[PLAIN.between(start, start + DAY)].all() for _, start in planted)


def test_silence_finds_nothing_and_a_distance_finds_what_is_far():
    assert set(ordinary(PLAIN, lambda _: []).values()) == {0}
    figures = ordinary(PLAIN, lambda recording: alerts_of("mahalanobis", recording))
    assert 3 / 7 <= figures["Planted found"] < 1
    assert np.isnan(figures["Named first"])


def test_an_old_alert_finds_no_event_and_settled_drift_counts_for_batadal_alone():
    label = np.isin(np.arange(HOURS), [*range(1000, 1010), *range(2000, 2010)])
    recording = Recording("attacked", "batadal", 24 * 14, TABLE.with_columns(label=label))
    lines = [
        line(900, "firing"),
        line(1020, "resolved", reason="recovered"),
        line(2000, "firing"),
        line(2005, "resolved", reason="settled"),
        line(2005, "firing", "change"),
        line(2010, "resolved", "change"),
    ]
    healthy = HOURS - 24 * 14 - 20
    assert labelled(recording, lambda _: lines) == pytest.approx(
        {
            "Events found": 0.5,
            "False alerts a week": 168 / healthy,
            "Healthy time alerting": 110 / healthy,
            "Row F1": 2 * 15 / (125 + 20),
            "BATADAL score": 1 - 110 / healthy / 4,
        }
    )
    assert batadal_score(np.ones(HOURS, bool), label) == 0.75


def test_a_window_without_a_band_counts_as_the_widest_and_one_without_an_index_not_at_all():
    columns = dict.fromkeys(WindowScores.empty().columns(), np.zeros(4)) | {
        "bsi": np.array([0.5, 0.9, 0.1, np.nan]),
        "bsi_low": np.array([0.4, 0.3, np.nan, 0.0]),
        "bsi_high": np.array([0.6, 0.7, np.nan, 0.1]),
    }
    assert list(bsi_band(WindowScores(**columns)).values()) == pytest.approx([0.4, 2 / 3])
