"""Acting on incidents and streams of a real daemon, from its page."""

import polars as pl
from playwright.sync_api import expect

from tests.support.readings import monitor_yaml, readings

START = 1_700_000_000


def two_faults():
    """The pump vibrates from row 800 on, and its flow rises at row 1,400."""
    return readings(1_500, fault_from=800).with_columns(pl.col("flow") + 7 * (pl.col("ts") - START >= 1_400))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_accepted_step_is_quiet_a_second_fault_is_found_and_undo_brings_the_first_back(
    start_daemon, open_tab
):
    daemon, table = start_daemon("monitors:\n" + monitor_yaml()), two_faults()

    def standing():
        found = daemon.get("/api/v1/incidents?status=firing").json()["incidents"]
        return [(each["id"], each["causes"][0]["feature"]) for each in found]

    daemon.post("/ingest/pumps", table[:900].write_csv())
    (first,) = standing()
    tab = open_tab(f"http://127.0.0.1:{daemon.port}/#/incident?id={first[0]}")
    page, badges = tab.page, tab.page.locator(".heading .badge")
    press(page, "Acknowledge")
    expect(badges).to_have_text(["firing", "acknowledged"])
    press(page, "Accept as normal")
    expect(badges).to_have_text(["accepted"])

    daemon.post("/ingest/pumps", table[900:1_400].write_csv())
    assert daemon.get("/api/v1/incidents").json()["total"] == 1
    daemon.post("/ingest/pumps", table[1_400:1_420].write_csv())
    assert [feature for _, feature in standing()] == ["flow"]

    press(page, "Undo")
    expect(badges).to_have_text(["firing"])
    assert standing() == [first]
    for text in ("Stands again", "acknowledged it", "accepted an incident", "undid"):
        expect(page.locator(".steps")).to_contain_text(text)
    expect(page.locator(".sensor .u-over").first).to_be_visible()
    daemon.post("/ingest/pumps", table[1_420:].write_csv())
    (incident,) = daemon.get("/api/v1/incidents?status=firing").json()["incidents"]
    assert {cause["feature"] for cause in incident["causes"]} >= {"flow", "vibration"}
    tab.go("#/alerts")
    expect(page.locator(".incident .badge")).to_have_text(["firing", "withdrawn"])


def test_a_stream_is_paused_resumed_and_relearned_with_the_token(start_daemon, open_tab):
    daemon = start_daemon("token: sesame\nmonitors:\n" + monitor_yaml())
    daemon.post("/ingest/pumps", two_faults()[:900].write_csv(), {"Authorization": "Bearer sesame"})
    address = f"http://127.0.0.1:{daemon.port}/#/stream?monitor=pumps&stream=a"
    stranger = open_tab(address, http_credentials={"username": "", "password": "guess"})
    press(stranger.page, "Pause")
    expect(stranger.page.locator(".acting .trouble")).to_contain_text("log in with the daemon's token")
    assert ["401" in fault for fault in stranger.faults] == [True]
    stranger.faults.clear()

    tab = open_tab(address, width=380, http_credentials={"username": "", "password": "sesame"})
    page, badge = tab.page, tab.page.locator(".heading .badge")
    expect(badge).to_have_text("alerting")
    page.get_by_label("What to relearn").select_option(label="vibration")
    press(page, "Relearn")
    expect(page.locator(".acting")).to_contain_text("vibration is being learned")
    expect(badge).to_have_text("healthy")
    assert not tab.overflows()
    press(page, "Undo")
    expect(badge).to_have_text("alerting")

    page.get_by_label("Pause for").select_option("8h")
    press(page, "Pause")
    expect(badge).to_have_text("paused")
    (stream,) = daemon.get("/api/v1/streams").json()["streams"]
    assert round((stream["paused_until"] - stream["last_seen"]) / 3_600) == 8
    press(page, "Resume")
    expect(badge).to_have_text("waiting")
