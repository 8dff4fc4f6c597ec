import numpy as np
import pytest

from bsimon.core.drift import detector
from bsimon.core.simulation import Fault
from bsimon.monitor.engine import fitting
from tests.support.engines import NAMES, alerts, batch, engine, notes, readings, seconds, windows, write_table

SAVED_AT, MENDED_AT, END = 1500, 2100, 3000
VALUES = readings(END, faults=(Fault("position", start=1300, stop=MENDED_AT, feature=3, size=8),))
CHANGES = {
    "window": ({"window": {"size": 300, "step": 50}}, False),
    "step": ({"window": {"size": 200, "step": 10}}, False),
    "unit": ({"window": {"size": "4m", "step": "30s"}}, False),
    "budget": ({"alerts": {"false_alarm_rate": 0.0001}}, True),
    "for": ({"alerts": {"for": "1m"}}, True),
    "regimes": ({"regimes": {"count": 3}}, False),
    "scale": ({"regimes": {"scale": "none"}}, False),
    "features": ({"fields": {"features": [*NAMES[1:], "unheard of"]}}, False),
    "ignore": ({"fields": {"ignore": ["flow"]}}, False),
}


@pytest.fixture
def healthy(tmp_path):
    times = seconds(1500) // 10**9
    return {"file": write_table(tmp_path / "healthy.csv", readings(1500, machine=9), time=times)}


def send(target, start, stop, features=NAMES):
    values, keys = VALUES[start:stop, -len(features) :], ["pump"] * (stop - start)
    return target.ingest(batch(values, seconds(END)[start:stop], keys, features=features), 0.0)


def reloaded(old, **config):
    new = engine(**config)
    return new, new.load(old.save().data, 0.0)


def alerting(**config):
    old = engine(**config)
    assert [alert.status for alert in send(old, 0, SAVED_AT).alerts] == ["firing"]
    return old


def assert_alert_lasts_as_long_as_the_fault(target, loaded):
    assert not loaded.alerts
    during, after = send(target, SAVED_AT, MENDED_AT), send(target, MENDED_AT, END)
    assert not during.alerts
    assert during.windows.alerting.all()
    assert SAVED_AT < during.windows.row[0] <= SAVED_AT + 50
    assert [alert.status for alert in after.alerts] == ["resolved"]
    return windows([during, after])


@pytest.mark.parametrize(
    ("shared", "change"), [(s, c) for s in (0, 1) for c in CHANGES if (s, c) != (1, "features")]
)
def test_a_changed_setting_keeps_baseline_and_alert_and_takes_effect(shared, change, healthy):
    config, keeps_windows = CHANGES[change]
    baseline = {"baseline": healthy} if shared else {}
    target, loaded = reloaded(alerting(**baseline), **baseline, **config)
    assert ("windows start empty" not in notes([loaded])) == keeps_windows
    assert ("fitted anew" in notes([loaded])) != shared
    found = assert_alert_lasts_as_long_as_the_fault(target, loaded)
    expected = windows([send(engine(**baseline, **config), 0, END, NAMES["fields" in config :])])
    settled = slice(0 if keeps_windows else len(found["row"]) // 2, None)
    for name in ("row", "bsi", "dbi"):
        np.testing.assert_allclose(
            found[name][settled], expected[name][-len(found[name][settled]) :], rtol=1e-9
        )


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("change", ["version", "layout"])
def test_another_releases_detector_keeps_the_windows_and_the_alert(shared, change, healthy, monkeypatch):
    baseline = {"baseline": healthy} if shared else {}
    old = alerting(**baseline)
    data = b"".join(old.save().data)
    expected = windows([send(old, SAVED_AT, END)])
    monkeypatch.setattr(fitting, "MODEL_VERSION", fitting.MODEL_VERSION + 1)
    module, name, other = {
        "version": (fitting, "EVIDENCE_VERSION", fitting.EVIDENCE_VERSION + 1),
        "layout": (detector, "_PROGRESS_FIELDS", detector._PROGRESS_FIELDS + 1),
    }[change]
    monkeypatch.setattr(module, name, other)
    target = engine(**baseline)
    loaded = target.load(data, 0.0)
    assert "gathered afresh" in notes([loaded])
    np.testing.assert_array_equal(
        assert_alert_lasts_as_long_as_the_fault(target, loaded)["bsi"], expected["bsi"]
    )


@pytest.mark.parametrize(
    "change",
    [
        {"fields": {"ignore": ["vibration"]}},
        {"fields": {"context": ["vibration"]}},
        {"alerts": {"ignore_kinds": "position"}},
    ],
)
def test_what_is_now_ignored_is_blamed_no_more(change):
    target, loaded = reloaded(alerting(), **change)
    assert [(alert.status, alert.reason) for alert in loaded.alerts] == [("resolved", "removed")]
    later = [cause for alert in send(target, SAVED_AT, MENDED_AT).alerts for cause in alert.causes]
    assert ("position", "vibration") not in [(cause.kind, cause.feature) for cause in later]


def test_another_window_or_budget_keeps_a_streams_experience():
    _, loaded = reloaded(alerting(), window={"size": 300, "step": 10}, alerts={"false_alarm_rate": 0.01})
    assert "gathered afresh" not in notes([loaded])


def test_a_feature_that_was_left_out_can_be_watched_again():
    target, _ = reloaded(reloaded(alerting(), fields={"ignore": ["vibration"]})[0], details=True)
    assert target.detail("pump").features == NAMES


def test_a_healthy_stream_stays_quiet_while_its_new_window_fills():
    old = engine()
    send(old, 0, 900)
    assert not send(reloaded(old, window={"size": 200, "step": 2})[0], 900, 1300).alerts


def test_another_key_drops_the_streams_and_says_so():
    target, loaded = reloaded(alerting(), fields={"key": "site"})
    assert [(alert.stream, alert.status) for alert in loaded.alerts] == [("pump", "resolved")]
    assert "dropped 1 stream and 1 own baseline" in notes([loaded])
    assert (target.snapshot(0.0).keys, target.snapshot(0.0).accepted) == ((), SAVED_AT)


@pytest.mark.parametrize(
    "mistake",
    [{"fields": {"state": "mode"}}, {"regimes": {"count": 900}}, {"fields": {"features": ["other"]}}],
)
def test_a_baseline_that_does_not_suit_is_set_aside_until_the_setting_is_mended(mistake):
    target, loaded = reloaded(alerting(), **mistake)
    assert "set aside" in notes([loaded])
    assert [alert.status for alert in loaded.alerts] == ["resolved"]
    assert target.snapshot(0.0).learning.all()
    target, _ = reloaded(target)
    assert [alert.status for alert in send(target, SAVED_AT, MENDED_AT).alerts] == ["firing"]


def test_another_baseline_size_leaves_a_learned_baseline_alone():
    target, loaded = reloaded(alerting(), baseline={"size": 900})
    assert "bsimon relearn" in notes([loaded])
    assert_alert_lasts_as_long_as_the_fault(target, loaded)


@pytest.mark.parametrize(("size", "first"), [(900, 950), (300, 550), ("12m", 770)])
def test_another_baseline_size_applies_to_a_stream_that_is_learning(size, first):
    old = engine()
    send(old, 0, 500)
    assert send(reloaded(old, baseline={"size": size})[0], 500, 1000).windows.row[0] == first


def test_another_baseline_file_judges_afresh(healthy):
    old = alerting(baseline=healthy)
    write_table(healthy["file"], VALUES[1300:MENDED_AT])
    target, loaded = reloaded(old, baseline=healthy)
    assert "file or fields.state has changed" in notes([loaded])
    assert [alert.status for alert in alerts([loaded, send(target, SAVED_AT, MENDED_AT)])] == ["resolved"]


def test_own_baselines_give_way_to_a_file_and_return_when_it_goes(healthy):
    target, loaded = reloaded(alerting(), baseline=healthy, details=True)
    assert "set aside" in notes([loaded])
    assert target.detail("pump").shared
    target, _ = reloaded(target, details=True)
    assert "baseline of 600 rows" in target.detail("pump").notes[0]


def test_without_its_file_a_stream_learns(healthy):
    target, loaded = reloaded(alerting(baseline=healthy))
    assert [alert.status for alert in loaded.alerts] == ["resolved"]
    assert send(target, SAVED_AT, END).windows.row[0] == SAVED_AT + 650
