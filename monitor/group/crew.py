"""Keeps this worker in the group, with a shard for each partition that it is given."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import wait
from typing import Any, TypeVar

from bsimon.monitor.group.membership import Membership
from bsimon.monitor.group.shard import FAULTS, Shard, explain
from bsimon.monitor.group.splits import Roster, describe_split
from bsimon.monitor.group.tenure import Tenure
from bsimon.monitor.group.topic import provide_state_topic
from bsimon.monitor.group.worker import Worker
from bsimon.monitor.sources.kafka.cluster import Cluster, describe
from bsimon.monitor.sources.kafka.lane import Lane
from bsimon.monitor.sources.kafka.reader import SURVEY_SECONDS

log = logging.getLogger(__name__)
Result = TypeVar("Result")

POLL_SECONDS = 0.2
PUBLISH_SECONDS = 2.0
TROUBLE_SECONDS = 10.0
SPLIT_SECONDS = 60.0
"""A split is found in samples, so it stands for a while after it was last seen."""
RETAKE_SECONDS = 10.0
CLOSE_SECONDS = 3.0


class Crew:
    _thread: Lane

    def __init__(self, worker: Worker) -> None:
        self.shards: dict[int, Shard] = {}
        self._worker, self._source, self._name = worker, worker.source, worker.config.name
        self._loop = asyncio.get_running_loop()
        self._changing = asyncio.Lock()
        self._rosters: dict[int, Roster] = {}
        self._trouble: str | None = None
        self._group_trouble = self._split = ("", 0.0)
        self._is_leaving = False
        self._member = asyncio.create_task(self._take_part())
        self._chores = [asyncio.create_task(job()) for job in (self._watch, self._beat)]

    @property
    def has_crashed(self) -> bool:
        return not self._is_leaving and any(task.done() for task in (self._member, *self._chores))

    @property
    def is_up(self) -> bool:
        return self._trouble == ""

    @property
    def fault(self) -> str:
        faults = (
            f"partition {number}: {each.problem}" for number, each in self.shards.items() if each.problem
        )
        return next(faults, "")

    @property
    def problem(self) -> str:
        return self.fault or _standing(self._split)

    def shown(self) -> dict[int, Tenure]:
        return {number: tenure for number, shard in sorted(self.shards.items()) if (tenure := shard.shown)}

    async def retake(self) -> None:
        async with self._changing:
            await asyncio.gather(*(shard.release(False) for shard in self.shards.values()))
            self.shards = {number: Shard(self._worker, number) for number in self.shards}
        deadline = time.monotonic() + RETAKE_SECONDS
        while len(self.shown()) < len(self.shards) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def leave(self) -> None:
        self._is_leaving = True
        await self._release(list(self.shards), False)
        await asyncio.wait([self._member], timeout=TROUBLE_SECONDS)
        for task in (self._member, *self._chores):
            task.cancel()

    async def _take(self, partitions: Iterable[int]) -> None:
        async with self._changing:
            if not self._is_leaving:
                self.shards |= {n: Shard(self._worker, n) for n in partitions if n not in self.shards}
            self._worker.held = len(self.shards)

    async def _release(self, partitions: Iterable[int], is_lost: bool) -> None:
        async with self._changing:
            leaving = self.shards.keys() & set(partitions)
            await asyncio.gather(*(self.shards[number].release(is_lost) for number in leaving))
            self.shards = {number: shard for number, shard in self.shards.items() if number not in leaving}
            self._worker.held = len(self.shards)

    async def _take_part(self) -> None:
        while not self._is_leaving:
            if self._worker.survey is None:
                await asyncio.sleep(0.05)
                continue
            try:
                await self._be_member()
            except FAULTS as error:
                self._group_trouble = explain(error, self._worker), time.monotonic() + TROUBLE_SECONDS
                await asyncio.sleep(SURVEY_SECONDS)

    async def _be_member(self) -> None:
        membership = Membership(
            self._source,
            lambda partitions: self._await(self._take(partitions)),
            lambda partitions, is_lost: self._await(self._release(partitions, is_lost)),
        )
        self._thread, published_at = Lane("group"), time.monotonic()
        try:
            while not self._is_leaving or self.shards:
                if error := await self._blocking(lambda: membership.poll(POLL_SECONDS)):
                    self._group_trouble = describe(error), time.monotonic() + TROUBLE_SECONDS
                if self.is_up and time.monotonic() - published_at >= PUBLISH_SECONDS:
                    await self._publish(membership)
                    published_at = time.monotonic()
        finally:
            await self._release(list(self.shards), True)
            closing = asyncio.wrap_future(self._thread.submit(membership.close))
            self._thread.shutdown()
            await asyncio.wait([closing], timeout=CLOSE_SECONDS)

    async def _publish(self, membership: Membership) -> None:
        shown, survey = self.shown(), self._worker.survey
        self._rosters = {number: self._rosters.get(number) or Roster() for number in shown}
        for number, tenure in shown.items():
            self._rosters[number].update(tenure.snapshot)
        progress = {
            number: (shown[number].feed.offset, each.note()) for number, each in self._rosters.items()
        }
        await self._blocking(lambda: membership.publish(progress))
        if not (shown and survey):
            return
        notes = await self._blocking(
            lambda: membership.notes(survey.topics[self._source.topic[0]].partitions)
        )
        if split := describe_split(self._rosters, notes):
            if not _standing(self._split):
                log.error("%s: %s", self._name, split)
            self._split = split, time.monotonic() + SPLIT_SECONDS

    async def _watch(self) -> None:
        cluster, provided = None, 0
        while True:
            trouble = about = ""
            try:
                cluster = cluster or Cluster(self._source)
                survey = await asyncio.to_thread(cluster.survey)
                trouble, about = survey.trouble, f"state_topic {self._source.state_topic}: "
                if topic := survey.topics.get(self._source.topic[0]):
                    if len(topic.partitions) > provided or self.fault:
                        await asyncio.to_thread(provide_state_topic, self._source, len(topic.partitions))
                    provided, self._worker.survey = len(topic.partitions), survey
            except FAULTS as error:
                trouble = about + explain(error, self._worker)
            feeds = (tenure.feed.trouble for tenure in self.shown().values())
            self._report(trouble or _standing(self._group_trouble) or next(filter(None, feeds), ""))
            await asyncio.sleep(SURVEY_SECONDS)

    async def _beat(self) -> None:
        while True:
            self._worker.pulse.beat()
            await asyncio.sleep(POLL_SECONDS)

    def _report(self, trouble: str) -> None:
        source, brokers = self._source, ",".join(self._source.brokers)
        if trouble != self._trouble and trouble:
            log.warning("%s: Kafka at %s: %s", self._name, brokers, source.without_secrets(trouble))
        elif trouble != self._trouble:
            log.info("%s: sharing %s at %s as %s", self._name, source.topic[0], brokers, source.group_id)
        self._trouble = trouble

    def _await(self, job: Coroutine[Any, Any, None]) -> None:
        """From the group's thread. It must not outwait the event loop."""
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        while not (future.done() or self._member.done()):
            wait([future], POLL_SECONDS)

    async def _blocking(self, job: Callable[[], Result]) -> Result:
        return await self._loop.run_in_executor(self._thread, job)


def _standing(notice: tuple[str, float]) -> str:
    text, until = notice
    return text if time.monotonic() < until else ""
