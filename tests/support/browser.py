"""A real Chromium, and a tab that notes whatever a page should never do."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require

PATIENCE_MS = 60_000
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    path = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


class Tab:
    """Opens `url`. It may load only what lies under `home`, which is that address without its fragment."""

    def __init__(self, browser, url, width=1280, height=800, **options):
        self.home = url.partition("#")[0]
        self.faults = []
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("console", lambda message: self.faults.append(f"console: {message.text}"))
        self.page.on("pageerror", lambda error: self.faults.append(f"error: {error.stack}"))
        self.page.route(lambda address: not address.startswith(self.home), self._refuse)
        self.page.goto(url)

    def _refuse(self, route):
        self.faults.append(f"request: {route.request.url}")
        route.abort()

    def go(self, fragment):
        self.page.goto(self.home + fragment)

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
