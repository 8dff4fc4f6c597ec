"""`bsimon status`, `bsimon relearn` and reloads, against a real daemon."""

import json
import signal
import socket
import ssl

import pytest
import trustme

from bsimon.monitor.cli import main
from bsimon.monitor.cli.client import Client
from tests.support.daemon import RunningDaemon
from tests.support.programs import free_port
from tests.support.readings import monitor_yaml, readings

MONITORS = "monitors:\n" + monitor_yaml("{type: http, token: only-pumps}") + monitor_yaml(name="fans")


@pytest.fixture
def bsimon(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_status_shows_an_alert_and_relearn_ends_it(start_daemon, bsimon, monkeypatch):
    daemon = start_daemon("token: sesame\n" + MONITORS)
    url, sender = ("--url", daemon.port), {"Authorization": "Bearer only-pumps"}
    table = readings(1000, ("a", "b\x1b[2J"), fault_from=800).write_ndjson()
    assert daemon.post("/ingest/pumps", table, sender).status == 200
    for elsewhere in ("/ingest/fans", "/-/reload", "/api/v1/relearn?monitor=pumps"):
        assert daemon.post(elsewhere, "", sender).status == 401

    status, text = bsimon("status", *url)
    assert status == 0
    assert text.index(r"b\x1b[2J  alerting") < text.index("normal") < text.index("vibration")
    assert bsimon("status", *url, "--monitor", "vents") == (2, "bsimon: no monitor is named 'vents'\n")

    assert "needs its token" in bsimon("relearn", *url, "--all")[1]
    monkeypatch.setenv("BSIMON_TOKEN", "sesame")
    assert "there are 2 streams" in bsimon("relearn", *url)[1]
    assert bsimon("relearn", *url, "--stream", "c") == (2, "bsimon: no stream is named 'c'\n")
    assert bsimon("relearn", *url, "--stream", "b\x1b[2J")[0] == 0
    state = json.loads(bsimon("status", *url, "--json")[1])
    assert [stream["status"] for stream in state["streams"]] == ["normal", "learning"]
    assert state["alerts"] == []


def test_a_reload_shows_in_the_answer_the_log_and_the_metrics(start_daemon, tmp_path):
    daemon, config = start_daemon(MONITORS), tmp_path / "daemon-0.yaml"
    config.write_text(MONITORS + "    windw: 1")
    refusal = daemon.post("/-/reload", "")
    assert refusal.status == 500
    assert "unknown key 'windw'" in refusal.json()["error"]
    assert "unknown key 'windw'" in daemon.log
    assert daemon.scrape().value("bsimon_config_last_reload_successful") == 0

    config.write_text("token: sesame\n" + MONITORS)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_metric("bsimon_config_last_reload_successful", 1)
    assert daemon.post("/-/reload", "").status == 401
    assert daemon.post("/-/reload", "", {"Authorization": "Bearer sesame"}).json() == {"changes": []}


def test_https_is_served_and_a_reload_renews_the_certificate(tmp_path, bsimon):
    def issue():
        authority = trustme.CA()
        leaf = authority.issue_cert("127.0.0.1")
        leaf.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
        leaf.private_key_pem.write_to_path(tmp_path / "key.pem")
        return authority

    config, first = tmp_path / "config.yaml", issue()
    first.cert_pem.write_to_path(tmp_path / "ca.pem")
    config.write_text("tls: {cert: cert.pem, key: key.pem}\n" + MONITORS)
    daemon = RunningDaemon(["run", str(config)], tmp_path / "log")
    try:
        daemon.wait_for(lambda: "INFO ready" in daemon.log)
        url = daemon.log.partition("listening on ")[2].split()[0]
        assert "is not trusted" in bsimon("status", "--url", url)[1]
        assert bsimon("status", "--url", url, "--config", config)[0] == 0

        renewed = ssl.create_default_context()
        issue().configure_trust(renewed)
        Client(url, trusted=tmp_path / "ca.pem").ask("POST", "/-/reload", [])
        with socket.create_connection(("127.0.0.1", int(url.rstrip("/").rpartition(":")[2]))) as plain:
            renewed.wrap_socket(plain, server_hostname="127.0.0.1").close()
    finally:
        daemon.kill()

    first.private_key_pem.write_to_path(tmp_path / "key.pem")
    assert (
        "tls: the files must be PEM, and a key unencrypted and that of the cert" in bsimon("check", config)[1]
    )


def test_without_a_daemon_it_says_where_it_looked(tmp_path, bsimon):
    port = free_port()
    (tmp_path / "config.yaml").write_text(f"listen: {port}\n{MONITORS}")
    status, text = bsimon("status", "--config", tmp_path / "config.yaml")
    assert status == 1
    assert text.startswith(f"bsimon: no daemon answers at http://127.0.0.1:{port} ")
