"""A report's incidents, on the screen and on paper."""

import re
import subprocess

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.programs import require
from tests.support.readings import FLAGS, readings

SECOND = pl.col("ts") - 1_700_000_000


def failing_fleet(report, tmp_path, engines):
    """Each fails in its last rows, after its last window. The last has a passing fault of pressure too."""
    readings().drop("ts", "pump").write_csv(tmp_path / "healthy.csv")
    keys = [f"engine-{number}" for number in range(engines)]
    passing = SECOND.is_between(100, 130) & (pl.col("pump") == keys[-1])
    table = readings(rows=395, pumps=keys).with_columns(
        pl.col("vibration") + 2 * (SECOND >= 382), pl.col("pressure") + 40 * passing
    )
    return report(table, *FLAGS, "--baseline", str(tmp_path / "healthy.csv")), keys


def test_incidents_are_on_a_timeline_by_sensor_and_in_a_table_that_sorts(report, open_tab, tmp_path):
    address, keys = failing_fleet(report, tmp_path, 3)
    page = open_tab(address).page
    expect(page.locator(".lane .name").first).to_have_text(keys[-1])
    track, bar = (
        page.locator(".lane:not(.ticks)").first.locator(part).first.bounding_box()
        for part in (".track", ".bar")
    )
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx((100 - 19) / (394 - 19), abs=0.02)
    expect(page.locator(".by-sensor tbody tr").first).to_contain_text("vibration333")
    for heading, first in (("Began", "pressure"), ("Began", "vibration"), ("Peak", "pressure")):
        page.get_by_role("link", name=heading).click()
        expect(page.locator(".whole-row").first).to_contain_text(first)
    page.locator(".by-sensor").get_by_role("link", name="pressure").click()
    expect(page.locator(".whole-row")).to_have_count(1)
    page.locator(".bar").click()
    expect(page.locator(".sensor h2").first).to_have_text("pressure")


def test_the_table_sorts_on_a_phone_too(report, open_tab, tmp_path):
    tab = open_tab(failing_fleet(report, tmp_path, 3)[0], width=380)
    tab.page.get_by_role("link", name="Peak").click()
    expect(tab.page.locator(".whole-row").first).to_contain_text("pressure")
    assert not tab.overflows()


def test_every_failed_engine_is_alerting_and_has_its_charts(report, open_tab, tmp_path):
    address, _ = failing_fleet(report, tmp_path, 260)
    tab = open_tab(address + "#/?offset=250")
    expect(tab.page.locator(".tile.alerting")).to_have_text("260alerting")
    assert float(tab.page.locator(".fleet td.score:not(.slight)").last.inner_text()) > 1
    tab.page.locator(".fleet .name").last.click()
    expect(tab.page.locator("canvas:visible")).to_have_count(5)
    tab.page.get_by_role("link", name="See the readings").click()
    expect(tab.page.locator(".sensor canvas").first).to_be_visible()


@pytest.mark.parametrize(
    ("flags", "suffix", "zone"),
    [(("--timezone", "Asia/Kolkata"), "", "UTC+05:30"), ((), "-08:00", "UTC-08:00"), ((), "", "UTC")],
)
def test_times_are_in_the_input_s_zone(report, open_tab, flags, suffix, zone):
    stamps = pl.from_epoch("ts").dt.strftime("%Y-%m-%dT%H:%M:%S") + suffix
    table = readings(fault_from=800).with_columns(ts=stamps)
    page = open_tab(report(table, *FLAGS, *flags), timezone_id="America/Lima").page
    expect(page.locator(".incidents .moment").first).to_contain_text("2023-11-14 22:26:")
    expect(page.locator(".tick").first).to_have_text("22:24")
    page.locator(".whole-row").click()
    expect(page.locator(".summary dd").first).to_contain_text(f" {zone}")
    expect(page.locator(".summary dd").first).to_contain_text("2023-11-14 22:26:")


def test_stamps_that_name_their_offsets_are_followed_over_a_change_of_the_clocks(report, open_tab):
    """Summer time ends at row 901, between the onset and the end."""
    second = pl.from_epoch(SECOND + 1_698_541_200 - 900).dt.replace_time_zone("UTC")
    table = readings(rows=1500).with_columns(
        pl.col("vibration") + SECOND.is_between(800, 999),
        ts=second.dt.convert_time_zone("Europe/Berlin").dt.strftime("%Y-%m-%dT%H:%M:%S%:z"),
    )
    page = open_tab(report(table, *FLAGS)).page
    page.locator(".whole-row").click()
    expect(page.locator(".summary dd").nth(1)).to_have_text(re.compile(r"2023-10-29 02:58:.. UTC\+02:00"))
    expect(page.locator(".summary dd").nth(2)).to_have_text(re.compile(r"2023-10-29 02:0.:.. UTC\+01:00"))


def printed(page, tmp_path):
    """The text on A4 paper, and each sheet as (height, width, 3) pixels."""
    page.pdf(path=tmp_path / "out.pdf", format="A4")
    text = subprocess.check_output([require("pdftotext"), tmp_path / "out.pdf", "-"], text=True)
    pictures = subprocess.check_output([require("pdftoppm"), "-r", "96", tmp_path / "out.pdf"])
    width, height = map(int, pictures.split(maxsplit=3)[1:3])
    sheets = np.frombuffer(pictures, np.uint8).reshape(text.count("\f"), -1)[:, -width * height * 3 :]
    return text, sheets.reshape(-1, height, width, 3).astype(int)


def columns_with(sheets, colour):
    """Where across the paper this colour is, from 0 to 1."""
    return np.flatnonzero((np.abs(sheets - colour).max(axis=3) < 25).any(axis=(0, 1))) / sheets.shape[2]


def test_a_report_prints_whole(report, open_tab, tmp_path):
    address, keys = failing_fleet(report, tmp_path, 70)
    page, red, blue = open_tab(address, color_scheme="dark").page, (201, 42, 53), (47, 111, 228)
    expect(page.locator(".whole-row")).to_have_count(50)
    text, sheets = printed(page, tmp_path)
    assert [text.split().count(key) for key in keys] == [2] * 69 + [3]
    assert columns_with(sheets[:1], red).max() > 0.8
    expect(page.locator(".whole-row")).to_have_count(50)

    page.locator(".whole-row").first.click()
    page.locator(".shares").wait_for()
    text, sheets = printed(page, tmp_path)
    assert {"Regime", "Drift", "DBI", "Course"} <= set(text.split())
    # The fault is in the chart's last rows, and the bars of p are backgrounds.
    assert 0.85 < columns_with(sheets[:1, 260:500], red).max() < 0.95
    assert (np.abs(sheets - blue).max(axis=3) < 10).sum(axis=2).max() > 200
