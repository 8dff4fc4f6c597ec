"""A made-up history of alerts, as the page, a report and the console tell it."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.cli.history.summary import Summary
from bsimon.monitor.page import live
from bsimon.monitor.page.orders import Orders
from bsimon.monitor.page.report import HtmlReport
from tests.support.engines import batch, engine, readings
from tests.support.snapshots import alert_of, status_of

LINES = (
    alert_of("a", 710, id="1", blamed=["flow"], began_row=705),
    alert_of("a", 720, id="1", blamed=["flow", "current"], reason="recovered"),
    alert_of("a", 801, id="2", blamed=["flow"]),
    alert_of("a", 830, id="2", blamed=["pressure", "flow"]),
    alert_of("a", 900, id="2", reason="settled"),
    alert_of("a", 900, "change", id="2", blamed=["pressure"]),
    alert_of("a", 1000, id="3", blamed=["current"]),
    alert_of("a", 1100, id="3", reason="settled"),
    alert_of("a", 1100, "change", id="2", blamed=["current", "pressure"]),
    alert_of("a", 1150, id="4", blamed=["vibration"]),
    alert_of("a", 1160, id="4", reason="relearned"),
)
STANDING = (LINES[8],)


@pytest.fixture(scope="module")
def replayed():
    """An engine after healthy rows, its output with `LINES`, and its last snapshot."""
    monitor = engine(details=True)
    output = monitor.ingest(batch(readings(1200), keys=["a"] * 1200), 0.0)
    records = status_of("a", firing=STANDING, recent=LINES).snapshot.records
    return (
        monitor,
        replace(output, alerts=LINES),
        replace(monitor.snapshot(0.0), firing=STANDING, records=records),
    )


def test_the_lines_of_one_id_are_one_incident_with_its_latest_or_its_worst_causes():
    listed = live.alerts([status_of("ab", firing=STANDING, recent=LINES)], {}, Orders())["items"]
    assert [(each["id"], each["kind"], [c["feature"] for c in each["causes"]]) for each in listed] == [
        ("2", "change", ["current", "pressure"]),
        ("4", "drift", ["vibration"]),
        ("3", "drift", ["current"]),
        ("1", "drift", ["flow", "current"]),
    ]
    assert (listed[0]["fired"]["row"], listed[0]["settled"]["row"], listed[0]["updates"]) == (801, 900, 2)


def test_a_change_ranks_below_drift_and_is_not_counted_as_firing():
    firing = (
        alert_of("c", 1, id="1", blamed=["flow"]),
        *(alert_of(key, 2, "change", id=key, blamed=["heat"]) for key in "bc"),
    )
    status = status_of("abc", firing=firing)
    streams = [
        (each["stream"], each["state"], each["why"]) for each in live.fleet([status], {}, Orders())["items"]
    ]
    assert streams == [
        ("c", "alerting", "flow is high"),
        ("b", "changed", "heat is high"),
        ("a", "healthy", ""),
    ]
    assert [status.snapshot.stream(place)["status"] for place in range(3)] == [
        "normal",
        "changed",
        "alerting",
    ]
    assert [each["kind"] for each in live.alerts([status], {}, Orders())["items"]] == [
        "drift",
        "change",
        "change",
    ]
    assert (live.overview([status])["firing"], live.overview([status])["changed"]) == (1, 2)


def test_alerts_between_windows_are_drawn_where_they_were(replayed):
    view = live.stream(status_of("a", firing=STANDING, recent=LINES), "a", replayed[0].detail("a"))
    spans = view["detail"]["history"]["spans"]
    assert sorted(spans["drift"]) == [(710, 720), (801, 900), (1000, 1100), (1150, 1160)]
    assert spans["change"] == [(900, None)]


def test_a_report_leads_with_the_change_and_calls_only_a_recovery_normal(replayed, open_tab, tmp_path):
    monitor, output, end = replayed
    report = HtmlReport(["plant.csv"])
    report.add(output)
    (tmp_path / "out.html").write_bytes(report.render(monitor, end))
    tab = open_tab((tmp_path / "out.html").as_uri())
    statuses = ["changed", "relearned", "settled", "recovered"]
    expect(tab.page.locator(".incidents .badge")).to_have_text(statuses)
    tab.go("#/stream?stream=a")
    expect(tab.page.locator(".title .badge")).to_have_text("changed")
    expect(tab.page.locator(".leading.change")).to_contain_text(
        "Settled into a change at row 900. Fired again 2 times, last at row 1,100"
    )
    expect(tab.page.locator(".incident .badge")).to_have_text(statuses)
    expect(tab.page.locator(".course", has_text="normal")).to_have_text(
        "Began about row 705. Back to normal at row 720."
    )
    expect(tab.page.locator(".count")).to_have_class("count changed")
    expect(tab.page.locator(".incident .when").last).to_have_text(
        "From row 710 to row 720 · stood for 10 rows"
    )
    tab.page.locator(".leading .button").click()
    expect(tab.page.locator(".steps strong")).to_have_text(
        ["Fired", "Fired again", "Stopped getting worse", "A lasting change", "Fired again"]
    )


@pytest.mark.parametrize("search", ["current", "CURRENT ", " a  current high"])
def test_a_search_finds_any_cause_whatever_the_spaces(replayed, open_tab, tmp_path, search):
    listed = live.alerts([status_of("ab", firing=STANDING, recent=LINES)], {"search": search}, Orders())
    assert [each["id"] for each in listed["items"]] == ["2", "3", "1"]
    (tmp_path / "out.html").write_bytes(HtmlReport(["plant.csv"]).render(replayed[0], replayed[2]))
    page = open_tab((tmp_path / "out.html").as_uri()).page
    page.get_by_role("searchbox").fill(search)
    expect(page.locator(".incidents .badge")).to_have_text(["changed", "settled", "recovered"])


def test_the_console_tells_news_from_new_alerts(replayed, capsys):
    summary = Summary(Console([]))
    summary.add(replayed[1])
    summary.finish(replayed[2], 1.0)
    out = capsys.readouterr().out
    headings = [line.split()[0] for line in out.partition("\n\n")[0].splitlines() if line[0] != " "]
    assert headings[:6] == ["FIRING", "RECOVERED", "FIRING", "AGAIN", "SETTLED", "CHANGED"]
    assert "began about row 705" in out
    assert "4 drift alerts fired, 0 still firing" in out
    assert "1 lasting change from the baseline, 1 still standing" in out
