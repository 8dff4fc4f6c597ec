import pytest

from bsimon.monitor.cli import main
from tests.support.browser import Tab, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def open_tab(browser):
    """A test fails if its tab logs anything, throws, or asks for anything from elsewhere."""
    tabs = []

    def open_one(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield open_one
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def report(tmp_path):
    """Replays a table, and gives its report's address."""

    def replay(table, *flags):
        table.write_csv(tmp_path / "plant.csv")
        assert (
            main(["replay", str(tmp_path / "plant.csv"), *flags, "--report", str(tmp_path / "out.html")]) == 0
        )
        return (tmp_path / "out.html").as_uri()

    return replay
