import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.readings import monitor_yaml, readings

HOSTILE = "<img src=x onerror=alert(1)> &stream=+#泵"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("monitors:\n" + monitor_yaml())


@pytest.fixture
def proxy(daemon):
    """Serves the daemon under /plant/bsimon, and nothing elsewhere."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.is_cut_off or not self.path.startswith("/plant/bsimon"):
                return self.send_error(502)
            reply = daemon.get(self.path.removeprefix("/plant/bsimon") or "/")
            self.send_response(reply.status)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(reply.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_cut_off, server.url = False, f"http://127.0.0.1:{server.server_port}/plant/bsimon"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def post(daemon, table):
    assert daemon.post("/ingest/pumps", table.write_csv().encode()).status < 300


def test_a_stream_is_followed_from_learning_to_its_alert_without_reloading(daemon, open_tab):
    table = readings(pumps=("a", HOSTILE), fault_from=800)
    tab = open_tab(f"http://127.0.0.1:{daemon.port}/")
    page = tab.page
    expect(page.locator("main")).to_contain_text("No streams yet")
    post(daemon, table[:600])
    expect(page.locator(".why").first).to_have_text("has 300 of the 600 rows that its baseline needs")
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".card.learning")).to_contain_text("50%")
    post(daemon, table[600:])
    expect(page.locator(".leading")).to_contain_text("vibration is higher than normal")
    expect(page.locator("canvas:visible")).to_have_count(5)
    expect(page).to_have_title(f"(1) {HOSTILE} · bsimon")
    page.get_by_role("link", name="Incidents").click()
    expect(page.locator(".incident .name")).to_have_text([HOSTILE])

    daemon.post("/ingest/pumps", "ts,pump,flow,pressure,vibration\nnever,a,1,2,3\n1700001000,a,30,4,1\n")
    page.get_by_role("link", name="Monitors").click()
    expect(page.locator(".facts div", has_text="Rejected")).to_have_text("Rejected1")


def test_a_link_works_behind_a_prefix_and_an_outage_shows_until_it_ends(daemon, proxy, open_tab):
    post(daemon, readings(pumps=(HOSTILE,)))
    tab = open_tab(f"{proxy.url}#/stream?monitor=pumps&stream={quote(HOSTILE, safe='')}")
    expect(tab.page.locator("h1")).to_have_text(HOSTILE)
    proxy.is_cut_off = True
    expect(tab.page.get_by_role("alert")).to_contain_text("The daemon cannot be reached")
    proxy.is_cut_off = False
    expect(tab.page.get_by_role("alert")).to_be_empty()
    tab.go("#/stream?monitor=pumps&stream=gone")
    expect(tab.page.locator("main")).to_contain_text("There is no such stream")
    tab.faults = [fault for fault in tab.faults if "status of 502" not in fault]
    tab.page.close()


def test_ten_thousand_streams_are_paged_and_searched_by_keyboard(daemon, open_tab):
    post(daemon, readings(rows=2, pumps=[f"pump-{n}" for n in range(10_000)]))
    assert len(daemon.get("/page/fleet").body) < 30_000
    page = open_tab(f"http://127.0.0.1:{daemon.port}/").page
    expect(page.locator(".fleet .name")).to_have_count(50)
    page.get_by_role("link", name="Next").press("Enter")
    expect(page.locator(".pager")).to_contain_text("100 of 10,000")
    page.keyboard.type("/pump-7777")
    expect(page.locator(".fleet .name")).to_have_text(["pump-7777"])
    for _ in range(page.locator(".tile, .sort").count() + 1):
        page.keyboard.press("Tab")
    for _ in range(2):
        page.wait_for_event("requestfinished")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("pump-7777")


def test_the_policy_allows_no_code_but_the_page_s_own(daemon):
    policy = dict(
        part.split(" ", 1) for part in daemon.get("/").headers["Content-Security-Policy"].split("; ")
    )
    assert (policy["default-src"], policy["frame-ancestors"]) == ("'none'", "'none'")
    assert [source[:8] for source in policy["script-src"].split()] == ["'sha256-"]
