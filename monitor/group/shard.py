"""A partition for as long as the group leaves it with this worker."""

import asyncio
import logging

from confluent_kafka import KafkaError, KafkaException

from bsimon.monitor.errors import UserError
from bsimon.monitor.group.tenure import Tenure
from bsimon.monitor.group.worker import Worker
from bsimon.monitor.sources.kafka.assignment import TopicGoneError
from bsimon.monitor.sources.kafka.cluster import describe

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 30.0
FENCED_SECONDS = 5.0
"""Time to hear from the group that the partition is gone, before taking it from its new owner."""
FAULTS = (KafkaException, UserError, OSError, TopicGoneError)


def explain(error: Exception, worker: Worker) -> str:
    text = describe(error.args[0]) if isinstance(error, KafkaException) else str(error)
    return worker.source.without_secrets(text or type(error).__name__)


class Shard:
    """After any fault it starts again from what Kafka holds, as a new owner would."""

    def __init__(self, worker: Worker, partition: int) -> None:
        self.problem = ""
        self._worker, self._partition = worker, partition
        self._name = f"{worker.config.name}[{partition}]"
        self._tenure: Tenure | None = None
        self._is_leaving = False
        self._task = asyncio.create_task(self._hold())

    @property
    def shown(self) -> Tenure | None:
        """None while its state is being fetched, or may be another's."""
        return self._tenure if self._tenure and self._tenure.is_shown else None

    def serve_listeners(self) -> None:
        if self._tenure:
            self._tenure.serve_listeners()

    async def release(self, is_lost: bool) -> None:
        self._is_leaving = True
        if is_lost or self._tenure is None:
            self._task.cancel()
        await asyncio.wait([self._task])
        log.info("%s: %s", self._name, "lost to the group" if is_lost else "handed back")

    async def _hold(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while not self._is_leaving:
            try:
                await self._serve()
            except Exception as error:
                pause = min(2 * pause, LONGEST_RETRY_SECONDS) if self.problem else FIRST_RETRY_SECONDS
                problem = explain(error, self._worker)
                if isinstance(error, KafkaException) and error.args[0].code() == KafkaError._FENCED:
                    problem, pause = "another worker has claimed it", max(pause, FENCED_SECONDS)
                if problem != self.problem:
                    log.error(
                        "%s: set aside: %s", self._name, problem, exc_info=not isinstance(error, FAULTS)
                    )
                self.problem = problem
                await asyncio.sleep(0 if self._is_leaving else pause)

    async def _serve(self) -> None:
        while not (survey := self._worker.survey) or not any(
            self._partition in topic.partitions for topic in survey.topics.values()
        ):
            await asyncio.sleep(0.05)
        tenure = Tenure(self._worker, self._partition)
        try:
            await tenure.open()
            self._tenure, self.problem = tenure, ""
            while not self._is_leaving:
                await tenure.step()
            await tenure.hand_back()
        finally:
            self._tenure = None
            tenure.close()
