import sys

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Scrape
from tests.support.readings import monitor_yaml, readings

AS_IF_BEYOND_LOOPBACK = """
import sys
from bsimon.monitor.cli import main
from bsimon.monitor.web import guard

guard.is_loopback = lambda host: False
sys.exit(main())
"""


def test_a_browser_can_answer_the_request_for_the_token(start_daemon, browser):
    config = "token: sesame\nmonitors:\n" + monitor_yaml()
    daemon = start_daemon(config, command=(sys.executable, "-c", AS_IF_BEYOND_LOOPBACK))
    assert [daemon.get(path).status for path in ("/", "/page/fleet", "/metrics")] == [401, 401, 200]
    page = browser.new_page(http_credentials={"username": "", "password": "sesame"})
    page.goto(f"http://127.0.0.1:{daemon.port}/")
    expect(page.locator("main")).to_contain_text("No streams yet")
    page.close()


@pytest.mark.parametrize(
    ("is_beyond", "token", "borne", "is_shown"),
    [
        (False, "", "", True),
        (True, "", "", False),
        (True, "sesame", "wrong", False),
        (True, "sesame", "sesame", True),
    ],
)
def test_beyond_loopback_only_a_scrape_with_the_token_gets_readings(
    start_daemon, tmp_path, is_beyond, token, borne, is_shown
):
    (table := readings(fault_from=800)).write_csv(tmp_path / "rows.csv")
    monitor = monitor_yaml(f"{{type: file, path: {tmp_path}/rows.csv}}")
    options = {"command": (sys.executable, "-c", AS_IF_BEYOND_LOOPBACK)} if is_beyond else {}
    daemon = start_daemon(f"token: {token or 'null'}\nmonitors:\n{monitor}", **options)
    daemon.wait_for_metric("bsimon_rows_total", len(table))
    scrape = Scrape(daemon.get("/metrics", {"Authorization": f"Bearer {borne}"} if borne else {}).text)
    value, *band = (
        scrape.value(f"bsimon_blamed_value{end}", stream="a", feature="vibration")
        for end in ("", "_normal_lower", "_expected", "_normal_upper")
    )
    assert scrape.value("bsimon_alerting") == 1
    assert value == (pytest.approx(table["vibration"][-1]) if is_shown else None)
    assert band == (pytest.approx([0.7, 1, 1.3], abs=0.1) if is_shown else [None] * 3)
    assert daemon.get("/api/v1/incidents").status == (401 if is_beyond and token else 200)
