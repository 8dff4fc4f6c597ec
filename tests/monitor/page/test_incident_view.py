"""One incident, in a real daemon's page and in a report."""

import json
from urllib.parse import parse_qs

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.cli import main
from tests.support.readings import FLAGS, monitor_yaml, readings
from tests.support.snapshots import alert_of

START = 1_700_000_000


def passing_fault():
    ill = (pl.col("ts") - START).is_between(800, 899)
    return readings(rows=1500).with_columns(pl.col("vibration") + ill)


def zoom_of(page):
    query = parse_qs(page.evaluate("location.href").partition("?")[2])
    return [float(query[edge][0]) - START for edge in ("from", "to")] if "from" in query else None


def open_incident(report, open_tab, **options):
    page = open_tab(report(passing_fault(), *FLAGS), **options).page
    page.locator(".whole-row").click()
    page.locator(".sensor .u-over").first.wait_for()
    return page, page.locator(".sensor .u-over").first.bounding_box()


def test_a_notification_s_link_opens_what_a_report_shows_and_the_api_and_command_agree(
    start_daemon, report, open_tab, capsys
):
    daemon, table = start_daemon("monitors:\n" + monitor_yaml()), passing_fault()
    daemon.post("/ingest/pumps", table.write_csv())
    (listed,) = daemon.get("/api/v1/incidents").json()["incidents"]
    assert [listed[name] for name in ("stream", "kind", "status", "reason")] == [
        "a",
        "drift",
        "resolved",
        "recovered",
    ]
    sensor = daemon.get(f"/api/v1/incidents/{listed['id']}").json()["readings"]["vibration"]
    rows = np.array(sensor["row"])
    np.testing.assert_allclose(sensor["value"], table["vibration"].to_numpy()[rows - 1], atol=1e-5)
    np.testing.assert_allclose(
        [sensor[name][-1] for name in ("low", "expected", "high")], [0.7, 1, 1.3], atol=0.1
    )
    assert sensor["time"][0] < listed["began"] <= listed["fired"] < listed["ended"] < sensor["time"][-1]
    refused = ("/nothing", "?kind=other", "?limit=x")
    assert [daemon.get(f"/api/v1/incidents{each}").status for each in refused] == [404, 400, 400]
    assert daemon.get("/api/v1/incidents?status=firing").json() == {"incidents": [], "total": 0}

    def printed(*arguments):
        assert main(["incidents", "--url", str(daemon.port), *arguments]) == 0
        return capsys.readouterr().out

    assert json.loads(printed("--json"))["incidents"] == [listed]
    assert printed().splitlines()[1].split()[:5] == [listed["id"], "pumps", "a", "drift", "recovered"]
    assert printed(listed["id"]).count("vibration is higher") == 3
    assert printed("--kind", "stale") == "No incidents.\n"

    link = Notice("pumps", alert_of("a", 1, id=listed["id"]), f"http://127.0.0.1:{daemon.port}").link
    live, (past, _) = open_tab(link).page, open_incident(report, open_tab)
    titles = ["vibration", "Regime map", "p against q", "Drift", "BSI", "BSI by radius", "DBI", "Course"]
    expect(live.locator("h2:visible")).to_have_text(titles)
    assert live.locator(".card:visible").all_inner_texts() == past.locator(".card").all_inner_texts()
    pictures = {
        page.locator(".sensor canvas").first.evaluate("(c) => c.toDataURL()") for page in (live, past)
    }
    assert len(pictures) == 1
    live.goto(link.replace(listed["id"], "gone"))
    live.get_by_role("link", name="Open its stream").click()
    expect(live.locator(".incident .when")).to_contain_text("to 2023-11-14 22:2")


def test_pointing_reads_a_sensor_in_its_unit(report, open_tab):
    page, area = open_incident(report, open_tab)
    page.mouse.move(area["x"] + 0.6 * area["width"], area["y"] + 40)
    readout = page.locator(".sensor .readout")
    expect(readout).to_contain_text("normal 0.")
    row = int(readout.inner_text().partition("row ")[2].partition(",")[0])
    assert float(readout.locator("strong").inner_text()) == pytest.approx(
        passing_fault()["vibration"][row - 1], abs=0.001
    )


def test_the_figures_of_an_incident_that_has_ended_are_those_at_its_worst(report, open_tab):
    page, _ = open_incident(report, open_tab)
    peak = page.locator(".facts div", has_text="Peak drift").locator("dd").inner_text()
    drift = page.locator(".card", has=page.get_by_label("Drift over time"))
    expect(drift.locator(".readout")).to_have_text(f"at its worst{peak}")


def test_zooming_by_mouse_past_the_plot_or_by_keyboard_is_kept_in_the_link(report, open_tab):
    page, area = open_incident(report, open_tab)
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 40)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] + 30, area["y"] - 100, steps=3)
    page.mouse.up()
    start, stop = zoom_of(page)
    assert 780 < start < 860 < 950 < stop

    again = open_tab(page.evaluate("location.href")).page
    again.locator(".sensor .u-over").first.hover(position={"x": 1, "y": 40})
    expect(again.locator(".sensor .readout")).to_contain_text(f"row {round(start) // 10}")
    again.locator(".sensor .plot").first.press("+")
    quarter = (stop - start) / 4
    assert zoom_of(again) == pytest.approx([start + quarter, stop - quarter], abs=0.01)
    again.keyboard.press("ArrowLeft")
    assert zoom_of(again)[0] == pytest.approx(start + quarter / 2, abs=0.01)
    again.keyboard.press("0")
    assert zoom_of(again) is None


@pytest.mark.parametrize("fingers", [[(0.3, 0.6)], [(0.45, 0.1), (0.55, 0.9)]])
def test_a_finger_selects_and_two_pinch(report, open_tab, fingers):
    page, _ = open_incident(report, open_tab, width=400, has_touch=True, is_mobile=True)
    page.locator(".sensor .u-over").first.scroll_into_view_if_needed()
    area, session = page.locator(".sensor .u-over").first.bounding_box(), page.context.new_cdp_session(page)
    for kind, way in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1), ("touchEnd", None)):
        shares = [] if way is None else [start + way * (stop - start) for start, stop in fingers]
        points = [{"x": area["x"] + share * area["width"], "y": area["y"] + 50} for share in shares]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.get_by_role("button", name="Show all").first).to_be_visible()
    start, stop = zoom_of(page)
    assert 20 < stop - start < 120


def test_a_markov_stream_shows_its_matrix_and_visits_beside_the_baseline_s(report, open_tab):
    steps = np.append(np.full(300, 10), np.full(200, 2))
    table = pl.DataFrame({"mode": np.resize(["idle", "run"], len(steps)).repeat(steps)})
    page = open_tab(report(table, "--state", "mode", "--baseline", "2000")).page
    page.locator(".whole-row").first.click()
    cells = page.locator(".visits tbody tr").first.locator("td")
    expect(cells.last).to_have_text("10.0")
    assert float(cells.nth(1).inner_text()) == pytest.approx(2, abs=0.3)
    expect(page.locator(".matrix .notable")).to_have_count(4)
    expect(page.locator(".matrix td .muted").first).to_have_text("90%")
