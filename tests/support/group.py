"""Identical daemons on one topic, the webhook that they notify, and what can befall them."""

import json
import os
import signal
import threading
from collections import Counter, defaultdict
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby, takewhile

import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support.broker_crashes import records
from tests.support.crashes import MONITOR, _in_order
from tests.support.daemon import RunningDaemon
from tests.support.programs import PATIENCE_SECONDS, wait_for
from tests.support.readings import SETTINGS, readings


def incidents(pumps, rows):
    """Each pump learns for 600 rows. Then, at times of its own, it fails for 300 rows in every 900."""
    table = readings(rows, tuple(f"pump-{number}" for number in range(pumps)))
    second, number = pl.col("ts") - pl.col("ts").min(), pl.int_range(pl.len()) % pumps
    since = second - 700 - number * 97 % 900
    return table.with_columns(pl.col("vibration") + 0.6 * ((since >= 0) & (since % 900 < 300)))


class Webhook(ThreadingHTTPServer):
    """`alerts` are those it has taken, in their order."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Taker)
        self.alerts, self.is_down = [], False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def wait_for(self, alerts):
        due = histories(alerts)
        wait_for(
            lambda: all(len(self.histories().get(key, ())) >= len(due[key]) for key in due), "the alerts"
        )

    def histories(self, kinds=("drift", "change")):
        return histories(alert for alert in list(self.alerts) if alert["kind"] in kinds)


class _Taker(BaseHTTPRequestHandler):
    def do_POST(self):
        alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
        is_down = self.server.is_down
        self.server.alerts += [] if is_down else alerts
        self.send_response(503 if is_down else 204)
        self.end_headers()

    def log_message(self, *_):
        pass


def histories(alerts):
    """Each stream's rows and statuses. A repeat counts only if it comes last, and so has the last word."""
    found = defaultdict(list)
    for alert in alerts:
        found[alert["stream"]].append((alert["row"], alert["status"]))
    once = {stream: [*dict.fromkeys(changes), changes[-1]] for stream, changes in found.items()}
    return {stream: [change for change, _ in groupby(changes)] for stream, changes in once.items()}


class Group:
    """`workers` are those that run and answer."""

    def __init__(
        self,
        kafka,
        folder,
        partitions,
        checkpoint_every="1h",
        settings=SETTINGS,
        notifier=None,
        session_ms=6000,
    ):
        folder.mkdir(exist_ok=True)
        self.kafka, self.folder, self.partitions = kafka, folder, partitions
        self.topic = kafka.create_topic(partitions=partitions)
        self.state_topic, self.webhook = f"{self.topic}-state", Webhook()
        self.workers, self.lives, self.sent = [], [], Counter()
        session = f"session.timeout.ms: '{session_ms}', heartbeat.interval.ms: '300'"
        source = (
            f"{{type: kafka, brokers: '{kafka.address}', topic: {self.topic}, group: {self.topic}, "
            f"state_topic: {self.state_topic}, options: {{{session}}}}}"
        )
        notifier = notifier or f"{{type: webhook, url: 'http://127.0.0.1:{self.webhook.server_port}/'}}"
        self.config = folder / "config.yaml"
        self.config.write_text(
            f"state_dir: none\ncheckpoint_every: {checkpoint_every}\n"
            f"notify: [{notifier}]\n"
            f"monitors:\n  - name: {MONITOR}\n    source: {source}{settings}"
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for life in self.lives:
            life.kill()
        self.webhook.shutdown()
        self.webhook.server_close()

    def add(self, count=1):
        logs = [self.folder / f"life-{len(self.lives) + turn}.log" for turn in range(count)]
        environment = os.environ | {"TMPDIR": str(self.folder)}
        new = [RunningDaemon(["run", str(self.config)], log, env=environment) for log in logs]
        self.lives += new
        self.workers += [life.wait_until_ready() for life in new]
        return new[-1]

    def kill(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def stop(self, worker):
        self.workers.remove(worker)
        assert worker.stop() == 0, worker.log

    def freeze(self, worker):
        self.workers.remove(worker)
        worker.process.send_signal(signal.SIGSTOP)

    def thaw(self, worker):
        worker.process.send_signal(signal.SIGCONT)
        self.workers.append(worker)

    def send(self, piece):
        """The pumps are dealt out to the partitions, so that none is without."""
        self.sent.update(piece["pump"])
        dealt = piece.with_columns(part=piece["pump"].str.extract(r"(\d+)").cast(int) % self.partitions)
        for (partition,), own in dealt.group_by("part"):
            self.kafka.produce(self.topic, records(own.drop("part")), partition=partition)

    def streams(self, worker):
        return worker.get(f"/api/v1/streams?monitor={MONITOR}").json()["streams"]

    def settle(self, everyone=True):
        """Wait until each stream shows on just one worker, with all its rows. Returns the streams."""

        def look():
            held = [worker.wait_for(lambda each=worker: [self.streams(each)])[0] for worker in self.workers]
            streams = [stream for own in held for stream in own]
            is_whole = sorted((each["stream"], each["rows"]) for each in streams) == sorted(self.sent.items())
            return is_whole and (all(held) or not everyone) and _in_order(streams)

        return wait_for(look, "the group to settle")

    def standing(self):
        return _in_order(
            each for worker in self.workers for each in worker.get("/api/v1/alerts").json()["alerts"]
        )


def ordeal(group, parts):
    """Six pieces, across a kill, a freeze and a rolling restart of three workers. Yields after each step."""
    first, second, third, fourth, fifth, sixth = parts
    group.send(first)
    group.settle()
    yield "fed"

    # It dies with alerts that no one has heard of.
    group.webhook.is_down = True
    group.send(second)
    group.settle()
    group.kill(group.workers[0])
    group.webhook.is_down = False
    group.send(third)
    group.add()
    group.settle()
    yield "kill -9"

    zombie = group.workers[0]
    group.freeze(zombie)
    group.send(fourth)
    group.settle()
    yield "freeze"
    group.thaw(zombie)
    for stream in wait_for(lambda: group.streams(zombie), "the thawed worker to show a stream"):
        assert stream["rows"] == group.sent[stream["stream"]], "the thawed worker shows what it once held"
    group.send(fifth)
    group.settle()
    yield "thaw"

    for worker, piece in zip(list(group.workers), sixth.iter_slices(-(-len(sixth) // 3)), strict=True):
        group.send(piece)
        group.stop(worker)
        group.add()
    group.settle()
    yield "rolling restart"


def stored(kafka, topic, partition=0):
    """The key and size of each committed record that the broker still has. A tombstone's size is None."""
    own = {"group.id": "onlooker", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
    with closing(Consumer(kafka.settings | own)) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        messages = takewhile(lambda each: not each.error(), iter(lambda: consumer.poll(PATIENCE_SECONDS), 0))
        return [(each.key().decode(), each.value() and len(each.value())) for each in messages]
