"""Keeps this daemon in the consumer group, and tells its supervisor which partitions it holds."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterable
from concurrent.futures import wait
from typing import Any, Protocol

from confluent_kafka import KafkaException

from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import UserError
from bsimon.monitor.runtime.group.membership import Membership
from bsimon.monitor.runtime.group.splits import SplitDetector
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import REFRESH_SECONDS, Cluster, Trouble, describe
from bsimon.monitor.storage.kafka_topic import provide_state_topic
from bsimon.monitor.threads import SerialThread, run_aside

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
COMMIT_SECONDS = 2.0
SPLIT_SECONDS = 60.0
"""A split is found in samples, so it is reported for a while after it was last seen."""
LEAVE_SECONDS = 10.0
CLOSE_SECONDS = 3.0


class Assignee(Protocol):
    @property
    def has_problem(self) -> bool: ...
    def assign(self, partitions: Iterable[int]) -> None: ...
    async def revoke(self, partitions: Iterable[int] | None, is_lost: bool) -> None: ...
    def progress(self) -> dict[int, tuple[int, Snapshot]]: ...


class Coordinator:
    def __init__(self, name: str, source: KafkaSource, assignee: Assignee) -> None:
        self._name, self._source, self._assignee = name, source, assignee
        self._loop = asyncio.get_running_loop()
        self._partitions = 0
        """Of the input, once the state topic has as many."""
        self._reported: str | None = None
        self._trouble, self._split = Trouble(), Trouble(SPLIT_SECONDS)
        self._splits = SplitDetector()
        self._is_leaving = self._has_left = False
        self._member, self._watcher = (
            asyncio.create_task(self._take_part()),
            asyncio.create_task(self._watch()),
        )

    @property
    def has_crashed(self) -> bool:
        return not self._is_leaving and (self._member.done() or self._watcher.done())

    @property
    def is_up(self) -> bool:
        return self._reported == ""

    @property
    def split(self) -> str:
        """In words, a stream whose rows come in two partitions, if there is one."""
        return self._split.text

    async def provide(self, partition: int) -> None:
        """Wait until the state topic has this partition."""
        while partition >= self._partitions:
            await asyncio.sleep(0.05)

    async def leave(self) -> None:
        self._is_leaving = True
        await self._assignee.revoke(None, is_lost=False)
        self._has_left = True
        await asyncio.wait([self._member], timeout=LEAVE_SECONDS)
        self._member.cancel()
        self._watcher.cancel()

    async def _take_part(self) -> None:
        while not self._is_leaving:
            try:
                await (self._be_member() if self._partitions else asyncio.sleep(0.05))
            except KafkaException as error:
                self._trouble.set(describe(error.args[0]))
                await asyncio.sleep(REFRESH_SECONDS)

    async def _be_member(self) -> None:
        membership = Membership(
            self._source,
            lambda partitions: self._call(self._assign(partitions)),
            lambda partitions, is_lost: self._call(self._revoke(partitions, is_lost)),
        )
        thread, committed_at = SerialThread("group"), time.monotonic()
        try:
            while not self._has_left:
                if error := await thread.run(membership.poll, POLL_SECONDS):
                    self._trouble.set(describe(error))
                if self.is_up and time.monotonic() - committed_at >= COMMIT_SECONDS:
                    await self._commit(membership, thread)
                    committed_at = time.monotonic()
        finally:
            await self._revoke(None, is_lost=True)
            await asyncio.wait([thread.run(membership.close)], timeout=CLOSE_SECONDS)

    async def _assign(self, partitions: list[int]) -> None:
        if not self._is_leaving:
            self._assignee.assign(partitions)

    async def _revoke(self, partitions: list[int] | None, is_lost: bool) -> None:
        if not self._has_left:  # After a reload, the assignee's partitions are another coordinator's.
            await self._assignee.revoke(partitions, is_lost)

    async def _commit(self, membership: Membership, thread: SerialThread) -> None:
        if not (progress := self._assignee.progress()):
            return
        notes = self._splits.notes({number: snapshot for number, (_, snapshot) in progress.items()})
        await thread.run(membership.commit, {n: (offset, notes[n]) for n, (offset, _) in progress.items()})
        if split := self._splits.find(await thread.run(membership.notes, range(self._partitions))):
            if not self.split:
                log.error("%s: %s", self._name, split)
            self._split.set(split)

    async def _watch(self) -> None:
        """Follows the cluster's health, and makes the state topic grow with the input."""
        source, cluster = self._source, None
        while True:
            about = ""
            try:
                cluster = cluster or Cluster(source)
                metadata = await run_aside(cluster.describe)
                trouble, about = metadata.trouble, f"state_topic {source.state_topic}: "
                topic = metadata.topics.get(source.topic[0])
                count = len(topic.partitions) if topic else 0
                if count > self._partitions or (count and self._assignee.has_problem):
                    await run_aside(provide_state_topic, source, count)
                    self._partitions = count
            except (KafkaException, UserError) as error:
                trouble = about + (str(error) if isinstance(error, UserError) else describe(error.args[0]))
            self._report(trouble or self._trouble.text)
            await asyncio.sleep(REFRESH_SECONDS)

    def _report(self, trouble: str) -> None:
        source, brokers = self._source, ",".join(self._source.brokers)
        if trouble != self._reported and trouble:
            log.warning("%s: Kafka at %s: %s", self._name, brokers, source.without_secrets(trouble))
        elif trouble != self._reported:
            log.info("%s: sharing %s at %s as %s", self._name, source.topic[0], brokers, source.group_id)
        self._reported = trouble

    def _call(self, job: Coroutine[Any, Any, None]) -> None:
        """From the group's thread, which must not wait for an event loop that has ended."""
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        while not (future.done() or self._member.done()):
            wait([future], POLL_SECONDS)
