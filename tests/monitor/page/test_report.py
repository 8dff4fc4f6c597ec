import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from bsimon.monitor.cli import main
from tests.support.readings import FLAGS, readings

MARKUP = "</script><!--<img src=x onerror=alert(1)>"
KEYS = ("__proto__", "a&stream=b #?/%41+", "$data ${script}", "\u202e泵 7", "W" * 250, MARKUP)


def test_a_stream_has_its_alert_and_charts(report, open_tab):
    page = open_tab(report(readings(fault_from=800), *FLAGS) + "#/stream?stream=a").page
    expect(page.locator(".leading")).to_contain_text("vibration is higher than normal")
    expect(page.locator("canvas:visible")).to_have_count(5)
    expect(page.locator(".shares tbody")).to_have_count(2)
    expect(page.locator(".fitted")).to_contain_text("baseline of 600 rows")
    expect(page.get_by_label("Up", exact=True)).to_have_value("sensor vibration")


def test_a_report_says_how_small_a_change_each_sensor_would_show(report, open_tab):
    page = open_tab(report(readings(), *FLAGS, "--context", "flow")).page
    cells = page.locator(".sensitivity tbody td:nth-child(2)")
    expect(cells.last).to_have_text("never a cause")
    assert 0.01 < float(cells.nth(1).inner_text().removeprefix("±")) < 0.6


def test_dragging_zooms_and_pointing_reads_a_window(report, open_tab):
    page = open_tab(report(readings(fault_from=800), *FLAGS) + "#/stream?stream=a").page
    page.locator(".u-over").first.wait_for()
    area, readout = page.locator(".u-over").first.bounding_box(), page.locator(".readout").first

    def point_at(share):
        page.mouse.move(area["x"] + share * area["width"], area["y"] + 40, steps=3)

    point_at(0.01)
    expect(readout).to_contain_text("2023-11-14 22:23:39 UTC, row 620")
    point_at(10 / 19)
    page.mouse.down()
    point_at(0.9)
    page.mouse.up()
    expect(page.get_by_role("button", name="Show all")).to_be_visible()
    point_at(0.01)
    expect(readout).to_contain_text("row 820")
    page.get_by_role("button", name="Show all").click()
    expect(page.get_by_role("button", name="Show all")).to_be_hidden()
    point_at(0.01)
    expect(readout).to_contain_text("row 620")


@pytest.mark.parametrize("width", [1280, 360])
def test_hostile_names_stay_text_and_within_the_screen(report, open_tab, width):
    table = readings(pumps=KEYS, fault_from=800).rename({"vibration": MARKUP})
    table = table.with_columns(
        mode=pl.when(pl.col("flow") > 36).then(pl.lit(MARKUP)).otherwise(pl.lit("constructor"))
    )
    tab = open_tab(report(table, *FLAGS, "--state", "mode") + "#/", width=width, color_scheme="dark")
    page = tab.page
    expect(page.locator(".fleet .name").first).to_have_text(MARKUP)
    for key in KEYS:
        assert not tab.overflows()
        page.get_by_role("link", name=key, exact=True).click()
        expect(page.locator("h1")).to_have_text(key)
        expect(page.locator(".shares")).to_contain_text(MARKUP)
        assert not tab.overflows()
        assert page.locator("img").count() == 0
        page.go_back()
    for link, text in (("Incidents", "By sensor"), ("is higher", "Transition matrix"), ("Input", "Rejected")):
        page.get_by_role("link", name=link).last.click()
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main")).to_contain_text(text)
        assert not tab.overflows()
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("columns", "flags", "caption"),
    [
        (["flow"], [], "flow, row by row"),
        (["flow", "pressure"], [], "pressure against flow"),
        (["mode"], ["--state", "mode"], "State, row by row"),
    ],
)
def test_the_map_suits_few_features_or_none(report, open_tab, columns, flags, caption):
    table = readings().with_columns(
        mode=pl.when(pl.col("flow") > 36).then(pl.lit("run")).otherwise(pl.lit("idle"))
    )
    page = open_tab(report(table.select(columns), "--baseline", "600", *flags)).page
    card = page.locator(".card", has_text="Regime map")
    expect(card).to_contain_text(caption)
    expect(card.locator("canvas")).to_be_visible()
    expect(page.get_by_role("heading", name="DBI")).to_have_count(0 if flags else 1)


def test_a_stream_that_recovered_comes_before_the_healthy_ones(report, open_tab):
    table = readings(rows=2000, pumps=("a", "b", "c"))
    ill = (pl.col("pump") == "b") & (pl.col("ts") - pl.col("ts").min()).is_between(800, 900)
    page = open_tab(report(table.with_columns(pl.col("vibration") + ill), *FLAGS) + "#/").page
    expect(page.locator(".fleet .badge")).to_have_text(["recovered", "healthy", "healthy"])
    assert float(page.locator(".fleet td.score").first.inner_text()) > 1
    page.get_by_role("link", name="b", exact=True).click()
    expect(page.locator(".leading .badge")).to_have_text("recovered")


def test_a_report_of_ten_thousand_streams_is_small_and_searchable(report, open_tab, tmp_path):
    readings().drop("ts", "pump").write_csv(tmp_path / "healthy.csv")
    table = readings(rows=40, pumps=[f"pump-{n}" for n in np.arange(10_000)], fault_from=0).drop("ts")
    flags = ("--key", "pump", "--baseline", str(tmp_path / "healthy.csv"), "--window", "100", "--step", "20")
    page = open_tab(report(table, *flags) + "#/").page
    assert (tmp_path / "out.html").stat().st_size < 9_000_000
    expect(page.locator(".pager")).to_contain_text("of 10,000")
    expect(page.locator(".fleet .name").first).to_have_text("pump-9999")
    page.get_by_role("searchbox").fill("PUMP-123")
    expect(page.locator(".fleet .name")).to_have_count(11)
    page.goto(page.url.partition("#")[0] + "#/?offset=99999")
    expect(page.locator(".pager")).to_contain_text("9,951")
    page.locator(".fleet .name").last.click()
    expect(page.locator("main")).to_contain_text("The report has them for its")


def test_a_report_never_overwrites_its_input_and_may_go_to_standard_output(tmp_path, capsys):
    readings().write_csv(path := str(tmp_path / "plant.csv"))
    assert main(["replay", path, *FLAGS, "--report", path]) == 2
    assert main(["replay", path, *FLAGS, "--report", "-"]) == 0
    page = capsys.readouterr().out
    assert page.startswith("<!doctype html>")
    assert page.endswith("</html>\n")
    assert str(tmp_path) not in page
