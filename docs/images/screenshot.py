"""Takes docs/images/page.png: the demo during its fault. Run `python -m docs.images.screenshot`."""

import tempfile
from pathlib import Path

from bsimon.monitor.sources import simulated
from tests.support.browser import Tab, chromium
from tests.support.daemon import RunningDaemon

SECONDS_INTO_FAULT = 14


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        demo = RunningDaemon(["demo"], Path(folder, "log"))
        try:
            seconds = simulated.FAULT_AFTER_SECONDS + SECONDS_INTO_FAULT
            rows = len(simulated.PUMPS) * (simulated.HISTORY_ROWS + seconds * simulated.ROWS_PER_SECOND)
            demo.wait_until_ready().wait_for(lambda: (demo.scrape().value("bsimon_rows_total") or 0) >= rows)
            (incident,) = demo.get(f"/api/v1/incidents?stream={simulated.AILING_PUMP}").json()["incidents"]
            url = f"http://127.0.0.1:{demo.port}/#/incident?id={incident['id']}"
            page = Tab(browser, url, width=1200).page
            page.locator(".sensor canvas").first.wait_for()
            last = page.locator(".card", has_text="Regime map").bounding_box()
            clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"] + 11}
            page.screenshot(path=Path(__file__).with_name("page.png"), full_page=True, clip=clip)
        finally:
            demo.kill()


if __name__ == "__main__":
    main()
