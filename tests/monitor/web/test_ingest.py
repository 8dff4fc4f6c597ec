"""Posting to a real daemon. The tests share it, each with a monitor of its own."""

import asyncio
import gzip
import http.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest
from aiohttp import StreamReader
from aiohttp.test_utils import make_mocked_request

from bsimon.monitor.web import ingest
from tests.support.daemon import RunningDaemon
from tests.support.readings import monitor_yaml, readings

MONITORS = ("lines", "array", "csv", "gzip", "bad", "garbage", "again", "crowd", "conflict", "slow")
ROWS = readings(50)
LINES = ROWS.write_ndjson()
TOKEN = "hunter2swordfish"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingest")
    (folder / "config.yaml").write_text(
        f"token: {TOKEN}\nmonitors:\n"
        + "".join(monitor_yaml(name=name) for name in MONITORS)
        + monitor_yaml("{type: http, max_body: 1KiB}", "small")
        + monitor_yaml("{type: file, path: rows.csv}", "followed")
    )
    daemon = RunningDaemon(["run", str(folder / "config.yaml")], folder / "log")
    try:
        yield daemon.wait_until_ready()
    finally:
        daemon.kill()
    assert "Traceback" not in daemon.log
    assert TOKEN not in daemon.log


def post(daemon, monitor, body, headers=None):
    return daemon.post(f"/ingest/{monitor}", body, BEARER | (headers or {}))


def rows_total(daemon, monitor):
    return daemon.scrape().value("bsimon_rows_total", monitor=monitor)


@pytest.mark.parametrize(
    ("monitor", "body", "headers"),
    [
        ("lines", LINES, {}),
        ("array", ROWS.write_json(), {}),
        ("csv", ROWS.write_csv(), {}),
        ("gzip", gzip.compress(LINES.encode()), {"Content-Encoding": "gzip"}),
    ],
    ids=["lines", "array", "csv", "gzip"],
)
def test_a_scrape_right_after_the_answer_shows_the_rows(daemon, monitor, body, headers):
    reply = post(daemon, monitor, body, headers)
    assert (reply.status, reply.json()) == (200, {"accepted": 50, "rejected": 0, "rejections": []})
    assert rows_total(daemon, monitor) == 50


def test_a_bad_record_is_counted_logged_and_skipped(daemon):
    lines = LINES.splitlines()
    report = post(daemon, "bad", "\n".join([*lines[:20], '{"ts": 17000', *lines[20:]])).json()
    assert (report["accepted"], report["rejected"]) == (50, 1)
    reason = report["rejections"][0]["reason"]
    assert daemon.scrape().value("bsimon_rows_rejected_total", monitor="bad", reason=reason) == 1
    assert f"bad: rejected 1 record ({reason})" in daemon.log


def test_an_unreadable_body_is_refused_and_does_not_spoil_the_next(daemon):
    for body in (bytes(range(256)), b"<html>hello</html>", b"{broken"):
        reply = post(daemon, "garbage", body)
        assert reply.status == 400
        assert reply.json()["error"]
    assert post(daemon, "garbage", LINES, {"Content-Encoding": "gzip"}).status == 400
    assert post(daemon, "garbage", LINES).json()["accepted"] == 50


def test_a_batch_sent_again_with_the_same_key_counts_once(daemon):
    replies = [post(daemon, "again", LINES, {"Idempotency-Key": key}).json() for key in "aab"]
    assert replies[1] == replies[0] | {"repeated": True}
    assert "repeated" not in replies[2]
    assert rows_total(daemon, "again") == 50 + replies[2]["accepted"]


def test_the_limit_on_a_body_also_holds_after_decompression(daemon):
    packed = gzip.compress(LINES.splitlines(keepends=True)[0].encode() * 1000)
    assert len(packed) < 1024
    assert post(daemon, "small", LINES).status == 413
    assert post(daemon, "small", packed, {"Content-Encoding": "gzip"}).status == 413
    assert rows_total(daemon, "small") == 0


def test_many_large_posts_at_once_are_all_counted(daemon):
    bodies = [readings(50, [f"pump {n}"]).write_ndjson() + "\n" * (3 << 19) for n in range(12)]
    with ThreadPoolExecutor(12) as clients:
        replies = list(clients.map(lambda body: post(daemon, "crowd", body), bodies))
    assert [reply.json()["accepted"] for reply in replies] == [50] * 12
    assert rows_total(daemon, "crowd") == 600


def test_only_an_http_monitor_takes_posts_and_only_with_the_token(daemon):
    assert post(daemon, "nobody", LINES).status == 404
    assert "is file, not http" in post(daemon, "followed", LINES).json()["error"]
    assert daemon.post("/ingest/small", "{}").status == 401
    assert post(daemon, "small", "{}", {"Authorization": f"Bearer {TOKEN}\0"}).status == 400


def test_a_key_that_comes_again_with_another_body_is_refused(daemon):
    key = {"Idempotency-Key": "k"}
    assert post(daemon, "conflict", ROWS[:20].write_ndjson(), key).status == 200
    reply = post(daemon, "conflict", ROWS[20:].write_ndjson(), key)
    assert (reply.status, rows_total(daemon, "conflict")) == (422, 20)
    assert "another body" in reply.json()["error"]


def test_slow_uploads_hold_up_no_other_post(daemon):
    padding = b"\n" * (3 << 20)
    slow = [http.client.HTTPConnection("127.0.0.1", daemon.port) for _ in range(8)]
    for number, connection in enumerate(slow):
        length = len(padding) + len(readings(50, [f"pump {number}"]).write_ndjson())
        connection.request("POST", "/ingest/slow", padding, BEARER | {"Content-Length": length})
    assert post(daemon, "slow", LINES.encode() + padding).json()["accepted"] == 50
    for number, connection in enumerate(slow):
        connection.send(readings(50, [f"pump {number}"]).write_ndjson().encode())
        assert connection.getresponse().status in (200, 202)
        connection.close()
    daemon.wait_for_metric("bsimon_rows_total", 450, monitor="slow")


def test_a_body_that_finds_memory_full_goes_through_a_file(monkeypatch):
    monkeypatch.setattr(ingest, "MOST_HELD_BYTES", 0)
    body, uploads = bytes(range(256)) * 10_000, ingest.Uploads()

    async def read():
        content = StreamReader(Mock(), len(body), loop=asyncio.get_running_loop())
        content.feed_data(body)
        content.feed_eof()
        async with AsyncExitStack() as held:
            whole = await uploads.read(make_mocked_request("POST", "/", payload=content), len(body), held)
            return whole, sum(uploads._open.values())

    assert asyncio.run(read()) == (body, 0)
