"""The daemon behind real brokers: `python -m benchmarks.brokers [--only PART...]`."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import polars as pl
from confluent_kafka import Consumer, Message, TopicPartition
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from benchmarks.processes import cpu_seconds, megabytes
from benchmarks.report import chosen, percent, print_table
from bsimon.core.simulation import Plant
from tests.support.broker_crashes import Connected, over_kafka, over_mqtt
from tests.support.crashes import incident, unbroken
from tests.support.hivemq import HiveMQ
from tests.support.kafka import running_kafka
from tests.support.mosquitto import Broker, Mosquitto
from tests.support.proxy import Proxy

RATE, SECONDS = 5_000, 25
STALL_SECONDS = 20
"""Longer than the 32,768 messages that bsimon lets wait for their acknowledgement."""
STALLS = f"""
import sys, time
from bsimon.monitor.cli import main
from bsimon.monitor.engine.engine import Engine

ingest, stalls = Engine.ingest, [{STALL_SECONDS}]

def stall_once(engine, batch, now):
    until = time.monotonic() + (stalls.pop() if stalls and len(batch) else 0)
    while time.monotonic() < until:  # It holds the interpreter, as compiling does.
        sum(number * number for number in range(1000))
    return ingest(engine, batch, now)

Engine.ingest = stall_once
sys.exit(main())
"""
MQTT_BACKLOG, KAFKA_BACKLOG = 150_000, 2_000_000
KILLS = 50
TOPIC = "plant/p7/telemetry"
SETTINGS = "fields: {time: ts, key: pump}, baseline: {size: 5000}, window: {size: 5000, step: 500}"
WARM_UP = 0.25
"""The share of Kafka's backlog that is not timed. MQTT reads far ahead, so it is timed from launch."""


def records(count: int) -> list[bytes]:
    """Eight readings each, to three decimals."""
    values = Plant(seed=1, features=8, regimes=4).run(count).values.round(3)
    table = pl.DataFrame(values, [f"sensor{number}" for number in range(8)])
    table = table.select(
        pl.int_range(1_700_000_000, 1_700_000_000 + count).alias("ts"), pl.lit("p7").alias("pump"), pl.all()
    )
    return table.write_ndjson().encode().splitlines()


def daemon_on(source: str, folder: Path, **options: object) -> Connected:
    return Connected(
        folder / "daemon", f"monitors: [{{name: pumps, source: {{{source}}}, {SETTINGS}}}]", **options
    )


def rows_of(subject: Connected) -> int:
    return subject.daemon.get("/api/v1/streams?limit=0").json()["monitors"][0]["rows"]


@contextmanager
def mosquitto(folder: Path, *settings: str) -> Iterator[tuple[Mosquitto, str]]:
    broker = Mosquitto(folder, *settings).start()
    try:
        yield broker, f"type: mqtt, url: '{broker.url}', topic: {TOPIC}"
    finally:
        broker.stop()


def rates(progress: Callable[[], int], total: int, pid: int, untimed: float = 0) -> tuple[float, float]:
    """Messages for each second on the clock, and for each that the process spends on any core."""

    def reach(goal: float) -> tuple[int, float, float]:
        while (done := progress()) < goal:
            pass
        return done, time.monotonic(), cpu_seconds(pid)

    first, last = reach(untimed * total), reach(total)
    count, seconds, busy = (end - start for start, end in zip(first, last, strict=True))
    return count / seconds, count / busy


def daemon_rates(subject: Connected, total: int) -> tuple[float, float]:
    return rates(lambda: time.sleep(0.1) or rows_of(subject), total, subject.daemon.process.pid, WARM_UP)


def compare(name: str, bare: tuple[float, float], own: tuple[float, float]) -> None:
    print_table(
        [f"{name}, messages", "Bare client", "bsimon", "Share"],
        (
            (clock, f"{theirs:,.0f}", f"{ours:,.0f}", percent(ours / theirs, 0))
            for clock, theirs, ours in zip(("A second", "A CPU second"), bare, own, strict=True)
        ),
    )


def publish_steadily(broker: Broker, payloads: list[bytes], rate: float) -> float:
    """Returns the rate that was reached."""
    with broker.publisher(lambda client: client.max_inflight_messages_set(0)) as client:
        began = time.monotonic()
        for number, payload in enumerate(payloads):
            if (early := began + number / rate - time.monotonic()) > 0.002:
                time.sleep(early)
            last = client.publish(TOPIC, payload, 1)
        last.wait_for_publish()
        return len(payloads) / (time.monotonic() - began)


def wait_for_rows(subject: Connected, count: int) -> None:
    """Gives up once no row has come for ten seconds."""
    seen, deadline = 0, time.monotonic() + 10
    while seen < count and time.monotonic() < deadline:
        time.sleep(0.2)
        if (rows := rows_of(subject)) > seen:
            seen, deadline = rows, time.monotonic() + 10


def hivemq(folder: Path) -> None:
    """With its defaults it lets 50 messages go unacknowledged, queues 1,000 more, and drops the rest."""
    broker, payloads, lines = HiveMQ(folder), records(15_000), []
    try:
        broker.start()
        for number, (round_trip, rate) in enumerate([(0, 1000), (40, 1000), (40, 2000)]):
            (own := folder / str(number)).mkdir()
            with Proxy(broker.port, round_trip / 2000) as proxy:
                source = (
                    f"type: mqtt, url: 'mqtt://127.0.0.1:{proxy.port}', topic: {TOPIC}, session_expiry: 0"
                )
                with daemon_on(source, own) as subject:
                    publish_steadily(broker, payloads, rate)
                    wait_for_rows(subject, len(payloads))
                    warned = "yes" if "window stays full" in subject.log else "no"
                    lines.append((f"{round_trip} ms", rate, len(payloads), rows_of(subject), warned))
    finally:
        broker.stop()
    print_table(["Round trip", "A second", "Published", "Scored", "Full window reported"], lines)


def steady(folder: Path) -> None:
    payloads = records(RATE * SECONDS)
    command = (sys.executable, "-c", STALLS)
    with mosquitto(folder) as (broker, source), daemon_on(source, folder, command=command) as subject:
        rate = publish_steadily(broker, payloads, RATE)
        wait_for_rows(subject, len(payloads))
        peak = f"{megabytes(subject.daemon.process.pid, 'VmHWM'):.0f} MB"
        line = (len(payloads), f"{rate:,.0f}", f"{STALL_SECONDS} s", rows_of(subject), peak)
        print_table(["Published", "A second", "Scoring stalled for", "Scored", "Peak memory"], [line])


def mqtt(folder: Path) -> None:
    """Each drains the backlog of its session. The bare client is paho, with msgspec to decode."""
    count, decode = 0, msgspec.json.Decoder().decode

    def on_message(_client, _data, message) -> None:
        nonlocal count
        count += bool(decode(message.payload))

    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum, properties.SessionExpiryInterval = 65_535, 3600
    client = Client(CallbackAPIVersion.VERSION2, "bare", protocol=MQTTProtocolVersion.MQTTv5)
    client.on_message, client.on_subscribe = on_message, lambda *_: client.disconnect()
    with mosquitto(folder, f"max_queued_messages {MQTT_BACKLOG}") as (broker, source):
        client.connect("127.0.0.1", broker.port, clean_start=False, properties=properties)
        client.subscribe(TOPIC, 1)
        client.loop_forever()
        with daemon_on(source, folder) as subject:
            subject.daemon.stop()
            payloads = records(MQTT_BACKLOG)
            for start in range(0, MQTT_BACKLOG, 2000):
                broker.publish((TOPIC, payload) for payload in payloads[start : start + 2000])
            began = time.monotonic()
            pid = subject.start().process.pid
            while rows_of(subject) < MQTT_BACKLOG:
                time.sleep(0.1)
            own = MQTT_BACKLOG / (time.monotonic() - began), MQTT_BACKLOG / cpu_seconds(pid)
        client.reconnect()
        compare("MQTT", rates(lambda: client.loop() or count, MQTT_BACKLOG, os.getpid()), own)


def kafka(folder: Path) -> None:
    """Each reads a full topic. The bare client is confluent-kafka, with Polars to decode."""
    with running_kafka(folder) as broker:
        topic = broker.create_topic()
        broker.produce(topic, ((b"p7", payload) for payload in records(KAFKA_BACKLOG)))
        consumer = Consumer(broker.settings | {"group.id": "bare", "fetch.queue.backoff.ms": 10})
        consumer.assign([TopicPartition(topic, 0, 0)])
        count = 0

        def take() -> int:
            nonlocal count
            if polled := consumer.consume(10_000, 0.05):
                count += len(pl.read_ndjson(b"\n".join(map(Message.value, polled))))
            return count

        bare = rates(take, KAFKA_BACKLOG, os.getpid(), WARM_UP)
        consumer.close()
        with daemon_on(f"type: kafka, brokers: '{broker.address}', topic: {topic}", folder) as subject:
            compare("Kafka", bare, daemon_rates(subject, KAFKA_BACKLOG))


def kills_over(name: str, run: Callable[[pl.DataFrame], dict], folder: Path) -> None:
    table = incident()
    outcome, expected = run(table), unbroken(folder / "unbroken", table)
    line = (name, KILLS, len(table), outcome["counts"][0], "yes" if outcome == expected else "NO")
    print_table(["Source", "Kills", "Rows sent", "Scored", "Scores and alerts as unbroken"], [line])


def mqtt_kills(folder: Path) -> None:
    kills_over("MQTT", lambda table: over_mqtt(folder / "daemon", table, KILLS), folder)


def kafka_kills(folder: Path) -> None:
    with running_kafka(folder) as broker:
        kills_over("Kafka", lambda table: over_kafka(broker, folder / "daemon", table, KILLS), folder)


def main() -> None:
    parts = {part.__name__: part for part in (steady, hivemq, mqtt, kafka, mqtt_kills, kafka_kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=[])
    for name in chosen(parts, parser.parse_args().only):
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
