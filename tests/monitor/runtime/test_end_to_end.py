"""`bsimon run` in a process of its own."""

import io
import signal
import socket
import subprocess
from itertools import pairwise

import polars as pl
import pytest

from bsimon.monitor.engine.output import SCORES
from tests.support.programs import require, run_bsimon, wait_for
from tests.support.prometheus import prometheus_scraping
from tests.support.readings import FLAGS, monitor_yaml, readings

TABLE = readings(1000, ("a", "b"), fault_from=800)
HTTP = "monitors:\n" + monitor_yaml()


@pytest.fixture(scope="module")
def replayed():
    """Every window of `TABLE`, as `replay` scores it."""
    result = run_bsimon("replay", "-", *FLAGS, "--windows", "-", input=TABLE.write_csv())
    assert result.returncode == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout))


def assert_scores(daemon, windows, monitor="pumps"):
    """The metrics are those of each stream's last window, exactly."""
    scraped = daemon.scrape()
    last = windows.unique("stream", keep="last").to_dicts()
    assert len(last) == 2
    for window in last:
        for name in (*SCORES, "alerting"):
            assert scraped.value(f"bsimon_{name}", monitor=monitor, stream=window["stream"]) == window[name]


def test_posted_rows_give_the_scores_of_replay_and_an_alert(start_daemon, replayed):
    daemon = start_daemon(HTTP)
    daemon.post("/ingest/pumps", TABLE[:600].write_ndjson())
    assert daemon.scrape().value("bsimon_baseline_progress_ratio", stream="a") == 0.5
    assert daemon.scrape().select("bsimon_bsi") == daemon.scrape().select("bsimon_alerting") == []

    cuts = [600, 1301, 1302, 1555, 2000]
    for start, stop in pairwise(cuts):
        assert daemon.post("/ingest/pumps", TABLE[start:stop].write_ndjson()).status == 200
        assert_scores(daemon, replayed.filter(pl.col("row") <= stop // 2))

    (alert,) = daemon.get("/api/v1/alerts").json()["alerts"]
    assert (alert["monitor"], alert["stream"], alert["causes"][0]["feature"]) == ("pumps", "b", "vibration")
    streams = daemon.get("/api/v1/streams").json()["streams"]
    assert [(stream["stream"], stream["status"]) for stream in streams] == [
        ("b", "alerting"),
        ("a", "normal"),
    ]
    assert alert["summary"] in daemon.log
    assert "vibration" in daemon.get("/page/alerts").text


def test_a_real_prometheus_scrapes_the_scores_of_replay(start_daemon, replayed, tmp_path):
    daemon = start_daemon(HTTP)
    daemon.post("/ingest/pumps", TABLE.write_csv())
    with prometheus_scraping(daemon.port, tmp_path) as query:
        (series,) = wait_for(lambda: query('bsimon_bsi{monitor="pumps", stream="b"}'), "a scrape")
        assert float(series["value"][1]) == replayed.filter(stream="b")["bsi"][-1]
        assert [series["metric"]["stream"] for series in query("bsimon_alerting == 1")] == ["b"]
    subprocess.run([require("promtool"), "check", "metrics"], input=daemon.get("/metrics").body, check=True)


@pytest.mark.parametrize("through", ["pipe", "file"])
def test_standard_input_is_scored_and_still_served_after_it_ends(start_daemon, replayed, tmp_path, through):
    data = TABLE.write_csv().rstrip().encode()
    config = "monitors:\n" + monitor_yaml("{type: stdin}")
    if through == "pipe":
        daemon = start_daemon(config, stdin=subprocess.PIPE)
        with daemon.process.stdin as pipe:
            pipe.write(data)
    else:
        (tmp_path / "rows.csv").write_bytes(data)
        with (tmp_path / "rows.csv").open() as file:
            daemon = start_daemon(config, stdin=file)
    daemon.wait_for_metric("bsimon_source_up", 0)
    assert_scores(daemon, replayed)


def test_a_file_that_comes_late_and_is_rotated_gives_the_scores_of_replay(start_daemon, replayed, tmp_path):
    (tmp_path / "broken").symlink_to("broken")
    daemon = start_daemon(
        "monitors:\n"
        + monitor_yaml("{type: file, path: broken}", "unreadable")
        + monitor_yaml("{type: file, path: rows.csv}")
    )
    assert daemon.scrape().value("bsimon_source_up", monitor="pumps") == 0

    path, first = tmp_path / "rows.csv", TABLE[:900].write_csv()
    with path.open("w") as file:
        print(first[:-9], end="", file=file, flush=True)
        daemon.wait_for_metric("bsimon_rows_total", 899, monitor="pumps")
        path.rename(tmp_path / "rows.csv.1")
        file.write(first[-9:])
    TABLE[900:1500].write_csv(path)
    daemon.wait_for_metric("bsimon_rows_total", 1500, monitor="pumps")
    path.write_text(TABLE[1500:].write_csv())
    daemon.wait_for_metric("bsimon_rows_total", 2000, monitor="pumps")

    assert_scores(daemon, replayed)
    assert [sample.value for sample in daemon.scrape().select("bsimon_source_up")] == [0, 1]
    assert "unreadable: the source failed" in daemon.log


def test_input_that_does_not_fit_the_config_is_counted_and_explained(start_daemon, tmp_path):
    TABLE.rename({"pump": "pumps"}).write_csv(tmp_path / "rows.csv")
    daemon = start_daemon("monitors:\n" + monitor_yaml("{type: file, path: rows.csv}"))
    daemon.wait_for_metric("bsimon_rows_rejected_total", 1 + len(TABLE), reason="unreadable")
    assert "there is no column 'pump'" in daemon.log


def test_a_silent_stream_alerts_and_its_scores_leave(start_daemon):
    daemon = start_daemon(HTTP + "    alerts: {stale_after: 200ms}")
    daemon.post("/ingest/pumps", readings(700).write_csv())
    (alert,) = daemon.wait_for(lambda: daemon.get("/api/v1/alerts").json()["alerts"])
    assert alert["kind"] == "stale"
    assert daemon.scrape().value("bsimon_stale") == 1
    assert daemon.scrape().select("bsimon_bsi") == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_stops_it_cleanly_while_sources_and_an_upload_wait(start_daemon, number):
    config = HTTP + monitor_yaml("{type: stdin}", "piped") + monitor_yaml("{type: file, path: a}", "followed")
    daemon = start_daemon(config, stdin=subprocess.PIPE)
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        client.sendall(b"POST /ingest/pumps HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nts,")
        assert daemon.scrape().value("bsimon_rows_total", monitor="pumps") == 0
        assert daemon.stop(number) == 0
        assert client.recv(12) == b"HTTP/1.1 503"
    assert "Traceback" not in daemon.log
    assert daemon.log.endswith("stopped\n")


def test_a_busy_port_is_one_clear_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        (tmp_path / "config.yaml").write_text(f"listen: {address}\n{HTTP}")
        result = run_bsimon("run", tmp_path / "config.yaml")
    assert result.returncode == 1
    assert result.stderr.startswith(f"bsimon: cannot listen on {address}: Address already in use.")
    assert result.stderr.count("\n") == 1


def test_a_baseline_that_will_not_do_ends_it_with_status_2(tmp_path):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "config.yaml").write_text(HTTP.replace("{size: 600}", "{file: empty.csv}"))
    result = run_bsimon("run", tmp_path / "config.yaml", "--listen", "0")
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("bsimon: monitor pumps: ")
    assert "Traceback" not in result.stderr
