import subprocess

import numpy as np
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from bsimon.monitor import metrics
from bsimon.monitor.engine.output import SCORES
from bsimon.monitor.metrics import DAEMON_FAMILIES, STREAM_FAMILIES, render
from tests.support.daemon import Scrape
from tests.support.programs import require
from tests.support.snapshots import HOSTILE_NAMES, alert_of, status_of


def scrape(*statuses):
    return Scrape(b"".join(render(statuses)[0]).decode())


def test_scores_are_exported_to_the_last_digit():
    values = np.array([1 / 3, 1e-300, 1e21, 0.0])
    scraped = scrape(status_of("abcd", scores=dict.fromkeys(SCORES, values)))
    assert [scraped.value("bsimon_dbi", monitor="pumps", stream=key) for key in "abcd"] == values.tolist()
    assert scraped.value("bsimon_bsi_normal_lower", stream="a") == 0.25
    assert scraped.value("bsimon_bsi_normal_upper", stream="a") == 0.75
    assert scraped.value("bsimon_rows_rejected_total", monitor="pumps", reason="late") == 2
    assert scraped.value("bsimon_rows_rejected_total", monitor="pumps", reason="syntax") == 0


def test_each_monitor_keeps_its_own_streams_and_regimes():
    fans = status_of("bc", regimes=("low", "mid", "high"), name="fans")
    scraped = scrape(status_of("ab"), fans)
    share = scraped.value("bsimon_regime_frequency_ratio", monitor="fans", stream="c", regime="mid")
    assert share == fans.snapshot.shares.p[4]


def test_an_unknown_score_is_absent():
    unknown = dict.fromkeys(SCORES, np.array([np.nan, 0.5]))
    scraped = scrape(status_of("ab", scored=np.array([False, True]), scores=unknown))
    for name in (*SCORES, "alerting"):
        assert [sample.labels["stream"] for sample in scraped.select(f"bsimon_{name}")] == ["b"]
    assert scraped.value("bsimon_last_row_timestamp_seconds", stream="a") == 1_700_000_000.25


def test_a_drift_and_a_change_that_stand_together_keep_their_own_causes():
    firing = (alert_of("a", 1, "change", blamed=["flow", "heat"]), alert_of("a", 2, blamed=["heat"]))
    scored = np.array([True, True, False, False])
    scraped = scrape(status_of("abcd", scored=scored, firing=(*firing, alert_of("c", 1, "change"))))
    changed = {sample.labels["stream"]: sample.value for sample in scraped.select("bsimon_changed")}
    assert changed == {"a": 1, "b": 0, "c": 1}
    assert scraped.value("bsimon_alert_cause", stream="a") == 1
    assert scraped.value("bsimon_change_cause", stream="a", feature="heat") == 2


@pytest.mark.parametrize("statuses", [[], [status_of([])], [status_of("a"), status_of("a", name="fans")]])
def test_every_metric_has_its_help_and_type_once(statuses):
    text = b"".join(render(statuses)[0]).decode()
    for family in (*STREAM_FAMILIES, *DAEMON_FAMILIES):
        assert text.count(f"# HELP {family.name} ") == text.count(f"# TYPE {family.name} ") == 1


def test_hostile_names_stay_label_values_in_both_formats():
    status = status_of(HOSTILE_NAMES, regimes=HOSTILE_NAMES)
    pieces, content_type = render([status], "application/openmetrics-text; version=1.0.0")
    body = b"".join(pieces)
    assert content_type.startswith("application/openmetrics-text")
    strict = [sample for family in parse_openmetrics(body.decode()) for sample in family.samples]
    for samples in (strict, scrape(status).samples):
        shares = [sample for sample in samples if sample.name == "bsimon_regime_geometry_ratio"]
        pairs = [(sample.labels["stream"], sample.labels["regime"]) for sample in shares]
        assert pairs == [(stream, regime) for stream in HOSTILE_NAMES for regime in HOSTILE_NAMES]
        assert [sample.value for sample in shares] == status.snapshot.shares.q.tolist()


@pytest.mark.parametrize("statuses", [[], [status_of(HOSTILE_NAMES, regimes=HOSTILE_NAMES)]])
def test_promtool_finds_nothing_wrong(statuses):
    command = [require("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=b"".join(render(statuses)[0]), capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_the_series_of_regimes_are_bounded(monkeypatch):
    monkeypatch.setattr(metrics, "MOST_SHARES", 4)
    scraped = scrape(status_of("abc"))
    assert len(scraped.select("bsimon_regime_frequency_ratio")) == 4
    assert len(scraped.select("bsimon_bsi")) == 3
