"""Brokers that let few messages go unacknowledged. `benchmarks/brokers.py` measures the rates."""

import json
from collections import deque

import pytest

from bsimon.monitor.sources.mqtt.window import WindowGauge
from tests.support.hivemq import HiveMQ
from tests.support.programs import wait_for
from tests.support.proxy import Proxy

HELD_MS = 2


def is_reported(per_millisecond, window, round_trip):
    """Of twenty simulated seconds, with times in milliseconds."""
    gauge, held, returning = WindowGauge(0.0), deque(), deque()
    queued, paused_until, reported = 0.0, 0, False
    for now in range(20_000):
        queued += per_millisecond
        while returning and returning[0] <= now:
            returning.popleft()
        while queued >= 1 and len(held) + len(returning) < window:
            queued -= 1
            held.append(now)
        due = [arrived for arrived in held if now - arrived >= HELD_MS]
        if due and now >= paused_until:
            seconds = [] if now == paused_until else [(round_trip + now - arrived) / 1000 for arrived in due]
            if pause := gauge.observe(seconds, len(held), now / 1000):
                paused_until = now + round(1000 * pause)
                continue
            for _ in due:
                held.popleft()
                returning.append(now + round_trip)
        reported |= gauge.stays_full
    return reported


@pytest.mark.parametrize(
    ("per_millisecond", "window", "round_trip", "expected"),
    [
        (2, 50, 40, True),
        (1.1, 50, 40, True),
        (1, 50, 400, True),
        (0.3, 50, 40, False),
        (2, 32_768, 40, False),
        (2, 32_768, 400, False),
        (0.01, 20, 40, False),
    ],
)
def test_only_a_window_that_holds_messages_up_is_reported(per_millisecond, window, round_trip, expected):
    assert is_reported(per_millisecond, window, round_trip) == expected


@pytest.fixture(scope="module")
def hivemq(tmp_path_factory):
    broker = HiveMQ(tmp_path_factory.mktemp("hivemq"))
    try:
        yield broker.start()
    finally:
        broker.stop()


def test_hivemqs_full_window_is_reported_and_what_fits_its_queue_arrives(hivemq, read, caplog):
    with Proxy(hivemq.port, delay=0.1) as proxy:
        reading = read(
            {"type": "mqtt", "url": f"mqtt://127.0.0.1:{proxy.port}", "topic": "far"}
        ).wait_until_up()
        sent = 0
        while "only 50 messages go unacknowledged" not in caplog.text:
            assert sent < 5_000, "the full window was not reported"
            hivemq.publish(("far", json.dumps({"flow": value})) for value in range(sent, sent + 300))
            sent += 300
            reading.wait_for_rows(sent - 600)
        assert reading.wait_for_rows(sent).column("flow") == list(range(sent))
        assert reading.saturated_seconds >= 1


def test_a_message_under_a_packet_id_that_hivemq_has_used_for_another_topic_is_counted(hivemq, read):
    source = {
        "type": "mqtt",
        "url": hivemq.url,
        "topic": "plant/+",
        "client_id": "near",
        "payload": "records",
    }
    first = read(source).wait_until_up()
    hivemq.publish([("plant/a", '{"flow": 1}')])
    first.wait_for_rows(1).stop()
    # The next message is sent but never stored, so it comes again, as a duplicate under the first one's id.
    second = read(source, first.position).wait_until_up()
    second.withhold_receipts()
    hivemq.publish([("plant/b", '{"flow": 1}')])
    wait_for(lambda: second.payloads)
    second.stop()
    third = read(source, first.position)
    hivemq.publish([("plant/c", '{"flow": 1}')])
    assert wait_for(lambda: len(third.rows) and third.keys[-1] == "c" and third.keys) == ["b", "c"]
