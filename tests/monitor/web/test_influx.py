"""InfluxDB's write paths on a real daemon, asked as Telegraf's outputs ask them."""

import asyncio
import gzip
import json
from base64 import b64encode

import pytest

from bsimon.monitor.config.service import Config
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.web.server import Server
from tests.support.daemon import RunningDaemon, request

SECOND = 1_750_000_020
PRECISIONS = {"ns": 60 * 10**9, "u": 60 * 10**6, "us": 60 * 10**6, "ms": 60_000, "s": 60, "m": 1}
"""What a minute counts in each."""
MONITORS = ("v1", "v2", "partial", "events", "lines", "json", *(f"in-{unit}" for unit in PRECISIONS))
TOKEN = {"Authorization": "Token of-the-source"}
LINES = "".join(f"pump,host=a heat={row}.5,rpm={row}i {SECOND + row}000000000\n" for row in range(5))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("influx")
    settings = "source: {type: http, token: of-the-source}, window: {size: 10m}"
    monitors = [f"- {{name: {name}, {settings}}}\n" for name in MONITORS]
    (folder / "config.yaml").write_text(
        "token: of-the-daemon\nmonitors:\n- {name: small, source: {type: http, max_body: 10}}\n"
        + "".join(monitors)
    )
    daemon = RunningDaemon(["run", str(folder / "config.yaml")], folder / "log")
    try:
        yield daemon.wait_until_ready()
    finally:
        daemon.kill()
    assert "Traceback" not in daemon.log


def rows(daemon, monitor):
    return daemon.scrape().value("bsimon_rows_total", monitor=monitor)


def test_version_2_takes_a_token_and_gzip(daemon):
    headers = TOKEN | {"Content-Encoding": "gzip"}
    reply = daemon.post("/api/v2/write?bucket=v2&org=", gzip.compress(LINES.encode()), headers)
    assert (reply.status, reply.body, rows(daemon, "v2")) == (204, b"", 5)


def test_version_1_creates_its_database_and_takes_a_password(daemon):
    login = {"Authorization": "Basic " + b64encode(b"telegraf:of-the-source").decode()}
    form = login | {"Content-Type": "application/x-www-form-urlencoded"}
    assert daemon.get("/ping").status == 204
    assert daemon.post("/query", "q=CREATE+DATABASE+%22v1%22", form).json() == {
        "results": [{"statement_id": 0}]
    }
    assert daemon.post("/query", "q=SELECT+1", form).status == 400
    assert (daemon.post("/write?db=v1", LINES, login).status, rows(daemon, "v1")) == (204, 5)


METRICS = [
    {"name": "pump", "tags": {"host": "a"}, "fields": {"heat": row + 0.5}, "timestamp": SECOND + row}
    for row in range(5)
]


@pytest.mark.parametrize(("monitor", "body"), [("lines", LINES), ("json", json.dumps({"metrics": METRICS}))])
def test_the_http_output_posts_either_format_as_plain_text(daemon, monitor, body):
    headers = TOKEN | {"Content-Encoding": "gzip", "Content-Type": "text/plain; charset=utf-8"}
    reply = daemon.post(f"/ingest/{monitor}", gzip.compress(body.encode()), headers | {"Prefer": "wait=600"})
    assert (reply.status, rows(daemon, monitor)) == (200, 5)


@pytest.mark.parametrize("path", ["/write?db=pumps", "/api/v2/write?bucket=pumps"])
def test_rows_that_cannot_be_stored_yet_are_asked_for_again(path):
    async def scenario():
        monitors = [{"name": "pumps", "source": {"type": "http"}}]
        server = Server(Daemon(Config.model_validate({"listen": "127.0.0.1:0", "monitors": monitors})))
        port = int((await server.start()).rstrip("/").rpartition(":")[2])
        try:
            return await asyncio.to_thread(request, port, "POST", path, LINES, {"Prefer": "wait=0"})
        finally:
            await server.stop()

    reply = asyncio.run(scenario())
    assert (reply.status, reply.headers["Retry-After"], reply.json()["code"]) == (503, "5", "unavailable")


@pytest.mark.parametrize(
    "path", ["/write?db=small", "/api/v2/write?bucket=small", "/write?db=small&bucket=v1"]
)
def test_a_sources_token_serves_no_other_monitor(daemon, path):
    assert daemon.post(path, LINES, TOKEN).status == 401


@pytest.mark.parametrize("unit", PRECISIONS)
def test_a_stamp_is_in_the_precision_given(daemon, unit):
    """These are too small for their size to tell. A row that is late shows how it was read."""
    minutes = [*range(600, 610), 1, *range(610, 620)]
    body = "".join(f"pump heat=1 {minute * PRECISIONS[unit]}\n" for minute in minutes)
    reply = daemon.post(f"/write?db=in-{unit}&precision={unit}", body, TOKEN)
    assert "a row stamped 1970-01-01T00:01:00" in reply.json()["error"]


def test_a_bad_line_is_a_partial_write_and_costs_no_other(daemon):
    reply = daemon.post("/api/v2/write?bucket=partial", LINES + "pump heat=\n", TOKEN)
    assert (reply.status, reply.json()["code"], rows(daemon, "partial")) == (400, "invalid", 5)
    assert (
        reply.json()["error"] == "partial write: line 6: 'pump heat=' is not Influx line protocol dropped=1"
    )


def test_a_flush_without_a_number_is_no_fault(daemon):
    event = f'syslog,host=a message="started" {SECOND}000000000\n'
    assert daemon.post("/write?db=events", event, TOKEN).status == 204
    assert daemon.post("/write?db=events", "", TOKEN).status == 204
    assert daemon.post("/ingest/events", event, TOKEN).status == 200


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/write?db=nobody", 404, "database not found"),
        ("/api/v2/write", 400, "?bucket=MONITOR"),
        ("/write?db=v1&precision=fortnight", 400, "precision"),
        ("/api/v2/write?bucket=small", 413, "max_body"),
    ],
)
def test_a_refusal_says_why(daemon, path, status, text):
    reply = daemon.post(path, LINES, {"Authorization": "Token of-the-daemon"})
    assert reply.status == status
    assert text in reply.json()["message"]
