"""Runs the blocking clients on threads of their own, and hands on what they bring."""

import asyncio
from functools import partial

from confluent_kafka import KafkaException

from bsimon.monitor.sources.base import Inlet, Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import Cluster, Survey, describe
from bsimon.monitor.sources.kafka.lane import Lane
from bsimon.monitor.sources.kafka.poller import Poller
from bsimon.monitor.sources.relay import PARTING_SECONDS, Relay

SURVEY_SECONDS = 2.0
COMMIT_SECONDS = 1.0
_OPEN_DELIVERIES = 3


async def read(source: KafkaSource, inlet: Inlet) -> None:
    try:
        await Reader(source, inlet).run()
    except KafkaException as error:
        raise ConnectionError(source.without_secrets(describe(error.args[0]))) from None


class Reader:
    def __init__(self, source: KafkaSource, inlet: Inlet) -> None:
        self._source, self._inlet = source, inlet
        self._cluster = Cluster(source)
        self._poller = Poller(source, inlet.position)
        self._thread = Lane("kafka")
        self._relay = Relay(inlet)
        self._survey: Survey | None = None
        self._followed: Survey | None = None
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
            closing = asyncio.wrap_future(self._thread.submit(self._poller.close))
            self._thread.shutdown()
            await asyncio.wait([closing], timeout=PARTING_SECONDS)

    async def _watch(self) -> None:
        while True:
            self._survey = await asyncio.to_thread(self._cluster.survey)
            self._report()
            await asyncio.sleep(SURVEY_SECONDS)

    async def _deliver(self) -> None:
        loop, delivered = asyncio.get_running_loop(), self._inlet.position
        while True:
            if (survey := self._survey) and survey != self._followed:
                await loop.run_in_executor(self._thread, self._poller.assignment.follow, survey)
                self._followed = survey
                self._report()
            messages, position = await loop.run_in_executor(self._thread, self._poller.poll)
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
        if self._uncommitted:
            self._thread.submit(self._poller.assignment.commit, self._uncommitted)
            self._uncommitted = None

    def _report(self) -> None:
        assert self._survey
        source, brokers = self._source, ",".join(self._source.brokers)
        if trouble := self._survey.trouble or self._poller.trouble:
            self._inlet.report(False, f"Kafka at {brokers}: {source.without_secrets(trouble)}")
        elif self._followed == self._survey:
            self._inlet.report(True, f"reading {', '.join(source.topic)} from Kafka at {brokers}")
