import sys

from playwright.sync_api import expect

from tests.support.readings import monitor_yaml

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
