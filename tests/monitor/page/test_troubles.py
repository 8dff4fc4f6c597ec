"""What the live page says when streams, sources or the daemon itself come and go."""

import re
import signal

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.readings import FLAGS, monitor_yaml, readings


def config(tmp_path, stale_after="1h"):
    monitor = f"{monitor_yaml()}    alerts: {{stale_after: {stale_after}}}\n"
    return f"state_dir: {tmp_path}/state\nmonitors:\n{monitor}"


def with_other_stamps(table):
    return table.with_columns(ts="on day " + pl.col("ts").cast(str) + " or so")


@pytest.mark.parametrize("how", ["reload", signal.SIGTERM, signal.SIGKILL])
def test_charts_and_incidents_stay(start_daemon, open_tab, tmp_path, how):
    daemon = start_daemon(config(tmp_path))
    daemon.post("/ingest/pumps", readings(fault_from=800).write_csv())
    (incident,) = daemon.get("/api/v1/incidents").json()["incidents"]
    path, view = f"/api/v1/incidents/{incident['id']}", "/page/stream?monitor=pumps&stream=a"
    before = daemon.get(path).json(), daemon.get(view).json()["view"]["detail"]
    if how == "reload":
        (tmp_path / "daemon-0.yaml").write_text(config(tmp_path, "2h"))
        assert daemon.post("/-/reload", "").json()["changes"]
    else:
        daemon.stop(how)
        daemon = start_daemon(config(tmp_path))
    assert (daemon.get(path).json(), daemon.get(view).json()["view"]["detail"]) == before
    page = open_tab(f"http://127.0.0.1:{daemon.port}/#/stream?monitor=pumps&stream=a").page
    expect(page.locator("canvas:visible")).to_have_count(5)


def test_a_stream_that_fires_and_falls_silent_stays_alerting_and_its_silence_grows(
    start_daemon, open_tab, tmp_path
):
    daemon = start_daemon(config(tmp_path, "1s"))
    daemon.post("/ingest/pumps", readings(pumps=("a", "b"), fault_from=800).write_csv())
    daemon.wait_for_metric("bsimon_stale", 1, stream="b")
    tab = open_tab(f"http://127.0.0.1:{daemon.port}/#/?state=alerting")
    expect(tab.page.locator(".fleet .name")).to_have_text(["b"])
    expect(tab.page.locator(".why")).to_have_text(re.compile("vibration is higher than normal.*; no rows"))
    expect(tab.page.locator(".tile")).to_contain_text(["2all", "1alerting", "2stale"])
    tab.go("#/alerts")
    expect(tab.page.locator(".incident > p").last).to_have_text(re.compile(r"no rows .* for ([3-9]|\d\d+) s"))
    stale = daemon.get("/api/v1/incidents?kind=stale").json()["incidents"][0]
    assert not stale["summary"].endswith(("for 1s", "for 2s"))
    assert not daemon.scrape().select("bsimon_blamed_value")
    assert [(each.labels["stream"], each.value) for each in daemon.scrape().select("bsimon_alerting")] == [
        ("b", 1)
    ]
    streams = daemon.get("/api/v1/streams").json()["streams"]
    assert [(each["stream"], each["alerting"]) for each in streams] == [("b", True), ("a", None)]


def test_a_source_that_is_down_gives_its_path_and_the_reason(start_daemon, open_tab, tmp_path):
    daemon = start_daemon("monitors:\n" + monitor_yaml(f"{{type: file, path: {tmp_path}/rows.csv}}"))
    page = open_tab(f"http://127.0.0.1:{daemon.port}/").page
    expect(page.get_by_role("alert")).to_contain_text(f"waiting for {tmp_path}/rows.csv to appear")


def test_stamps_that_change_their_form_get_a_warning_an_example_and_a_remedy(
    start_daemon, open_tab, tmp_path
):
    daemon, table = start_daemon(config(tmp_path)), readings(rows=2000)
    daemon.post("/ingest/pumps", table[:1000].write_csv())
    daemon.post("/ingest/pumps", with_other_stamps(table[1000:1300]).write_csv())
    tab = open_tab(f"http://127.0.0.1:{daemon.port}/")
    expect(tab.page.get_by_role("alert")).to_contain_text(
        re.compile("is rejecting .*'on day 1700001000 or so'.*--time-format")
    )
    expect(tab.page.locator(".fleet .badge")).to_have_text("incomplete")
    tab.go("#/monitors")
    expect(tab.page.locator(".card .badge")).to_have_text("rejecting")
    daemon.post("/ingest/pumps", table[1300:].write_csv())
    expect(tab.page.locator(".card .badge")).to_have_text("up")
    expect(tab.page.get_by_role("alert")).to_be_empty()


@pytest.mark.parametrize("lost", [10_000, 300])
def test_so_they_do_in_a_report_which_then_calls_nothing_healthy(report, open_tab, lost):
    table = readings(rows=20_000).with_columns(pl.col("ts").cast(str))
    page = open_tab(report(pl.concat([table[:-lost], with_other_stamps(table[-lost:])]), *FLAGS) + "#/").page
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile(f"{lost:,} rows that could not be read.*'on day.*--time-format")
    )
    expect(page.locator(".fleet .badge")).to_have_text("incomplete")


def test_turning_the_pages_shows_each_stream_once_while_rows_arrive(start_daemon, open_tab, tmp_path):
    readings().drop("ts", "pump").write_csv(tmp_path / "healthy.csv")
    monitor = monitor_yaml().replace("{size: 600}", f"{{file: {tmp_path}/healthy.csv}}")
    daemon, keys = start_daemon("monitors:\n" + monitor), [f"pump-{number}" for number in range(230)]
    posts = readings(rows=140, pumps=keys, fault_from=30).iter_slices(20 * len(keys))
    daemon.post("/ingest/pumps", next(posts).write_csv())
    page, seen = open_tab(f"http://127.0.0.1:{daemon.port}/").page, []
    for first in range(1, 230, 50):
        expect(page.locator(".pager")).to_contain_text(f"{first}\N{EN DASH}")
        names, following = page.evaluate(
            """[[...document.querySelectorAll(".fleet .name")].map((link) => link.textContent),
                document.querySelector(".pager a:last-child").href]"""
        )
        seen += names
        daemon.post("/ingest/pumps", next(posts).write_csv())
        page.goto(following or page.url)
    assert sorted(seen) == sorted(keys)

    page.get_by_role("link", name="Stream", exact=False).last.click()
    expect(page.locator(".fleet .name")).to_have_text(keys[:50])
    for heading in ("Peak", "First alert"):
        page.get_by_role("link", name=heading).click()
        expect(page.locator("[aria-sort]")).to_contain_text(heading)
        expect(page.locator(".fleet .name").first).to_have_text(keys[-1])
