"""Runs the blocking clients on threads of their own, and hands on what they bring."""

import asyncio
from functools import partial

from confluent_kafka import KafkaException

from bsimon.monitor.sources.base import Inlet, Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import REFRESH_SECONDS, Cluster, Metadata, describe
from bsimon.monitor.sources.kafka.poller import KafkaPoller
from bsimon.monitor.sources.relay import PARTING_SECONDS, Relay
from bsimon.monitor.threads import SerialThread, run_aside

COMMIT_SECONDS = 1.0
_OPEN_DELIVERIES = 3


async def read(source: KafkaSource, inlet: Inlet) -> None:
    try:
        await TopicReader(source, inlet).run()
    except KafkaException as error:
        raise ConnectionError(source.without_secrets(describe(error.args[0]))) from None


class TopicReader:
    def __init__(self, source: KafkaSource, inlet: Inlet) -> None:
        self._source, self._inlet = source, inlet
        self._cluster = Cluster(source)
        self._poller = KafkaPoller(source, inlet.position)
        self._thread = SerialThread("kafka")
        self._relay = Relay(inlet)
        self._metadata: Metadata | None = None
        self._followed: Metadata | None = None
        self._uncommitted: Position | None = None

    async def run(self) -> None:
        tasks = [asyncio.create_task(job()) for job in (self._watch, self._deliver, self._commit_regularly)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await self._relay.close()
            self._commit()
            closing = self._thread.run(self._poller.close)
            await asyncio.wait([closing], timeout=PARTING_SECONDS)

    async def _watch(self) -> None:
        while True:
            self._metadata = await run_aside(self._cluster.describe)
            self._report()
            await asyncio.sleep(REFRESH_SECONDS)

    async def _deliver(self) -> None:
        delivered = self._inlet.position
        while True:
            if (metadata := self._metadata) and metadata != self._followed:
                await self._thread.run(self._poller.assignment.follow, metadata)
                self._followed = metadata
                self._report()
            messages, position = await self._thread.run(self._poller.poll)
            if messages.payloads or (self._followed and position != delivered):
                await self._relay.wait_until_fewer_than(_OPEN_DELIVERIES)
                await self._relay.send(messages, position, partial(self._acknowledge, position))
                delivered = position

    async def _commit_regularly(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_SECONDS)
            self._commit()

    def _acknowledge(self, position: Position) -> None:
        self._uncommitted = position

    def _commit(self) -> None:
        # In a group, Kafka takes commits only from the member, which is the coordinator.
        if self._uncommitted and self._source.partition is None:
            self._thread.submit(self._poller.assignment.commit, self._uncommitted)
            self._uncommitted = None

    def _report(self) -> None:
        assert self._metadata
        source, brokers = self._source, ",".join(self._source.brokers)
        if trouble := self._metadata.trouble or self._poller.trouble.text:
            self._inlet.report(False, f"Kafka at {brokers}: {source.without_secrets(trouble)}")
        elif self._followed == self._metadata:
            self._inlet.report(True, f"reading {', '.join(source.topic)} from Kafka at {brokers}")
