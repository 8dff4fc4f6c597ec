"""The second stage of a worker: it takes jobs from the queue, and publishes what they change."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TypeVar

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.engine.output import Alert, Snapshot
from bsimon.monitor.runtime.decoding import Decoded
from bsimon.monitor.runtime.ingress import Ingress
from bsimon.monitor.runtime.job_queue import InputJob, answer
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.services import Services, Totals
from bsimon.monitor.sources.base import Receipt
from bsimon.monitor.storage.entries import Input, Mark, merge

Result = TypeVar("Result")

LEAST_LINGER_SECONDS, MOST_LINGER_SECONDS = 0.02, 0.5
LINGER_SHARE = 0.1
"""Nobody waits for the scores of a broker's messages, so they are gathered until scoring takes this share of
the time. A batch costs more the more streams have baselines of their own."""
BASELINES_A_BATCH = 4
"""Any further streams that a batch makes ready to learn wait, and get turns between later jobs."""
TURN_SECONDS = 0.2
MOST_WAITING_BYTES = 64 << 20
"""Of the rows of streams that wait. Past it, input waits instead."""


class Processor:
    def __init__(
        self,
        pipeline: Pipeline,
        snapshot: Snapshot,
        log: NotificationLog,
        ingress: Ingress,
        services: Services,
        totals: Totals,
    ) -> None:
        self.pipeline, self.snapshot, self.log = pipeline, snapshot, log
        self.scoring_seconds = 0.0
        self._ingress, self._journal, self._jobs = ingress, ingress.journal, ingress.jobs
        self._services, self._totals = services, totals
        self._batch_seconds = 0.0
        self._has_turn_queued = False
        self._waiting_posts: list[tuple[asyncio.Future[Receipt], Receipt]] = []
        """Some of their rows wait, so they count as scored only once no stream does."""

    @property
    def is_learning(self) -> bool:
        """Whether streams wait for their turn to learn."""
        return bool(self.pipeline.engine.waiting.streams)

    async def run(self, tasks: asyncio.TaskGroup) -> None:
        """The next batch is decoded while the one before it is scored."""
        scoring = tasks.create_task(asyncio.sleep(0))
        while True:
            job = await self._jobs.take()
            if not isinstance(job, list):
                await scoring
                await self._confirm_ownership()
                await job()
            elif batch := [each for each in job if await each.number is not None]:
                entry, began = merge([each.entry for each in batch]), time.monotonic()
                decoded = await self._services.decoding.run(self.pipeline.decode, entry)
                await scoring
                await self._confirm_ownership()
                scoring = tasks.create_task(self._score(batch, entry, decoded))
                if entry.deliveries[0].kind == "messages":
                    linger = max(self._batch_seconds / LINGER_SHARE, LEAST_LINGER_SECONDS)
                    await self._jobs.gather(began + min(linger, MOST_LINGER_SECONDS) - time.monotonic())

    async def apply(self, change: Callable[[], Result]) -> tuple[Result, Snapshot]:
        """Change the pipeline, on the scoring thread. Nobody sees it before `publish`."""

        def timed() -> tuple[Result, Snapshot]:
            began = time.monotonic()
            outcome = change(), self.pipeline.engine.snapshot(time.time())
            self._batch_seconds = time.monotonic() - began
            self.scoring_seconds += self._batch_seconds
            return outcome

        return await self._services.scoring.run(timed)

    async def publish(self, alerts: Sequence[Alert], snapshot: Snapshot, number: int | None = None) -> None:
        """`number` is that of the request that has been applied, if any."""
        self.log.through = self.log.through if number is None else number
        self.log.waiting = self.pipeline.engine.waiting_rows()
        if alerts:
            self.log.append(alerts)
            await self.log.save()
        self._totals.accepted += snapshot.accepted - self.snapshot.accepted
        self._totals.rejected += Counter(snapshot.rejected) - Counter(self.snapshot.rejected)
        self.snapshot = snapshot

    async def catch_up(self, keys: Collection[str] | None = None) -> None:
        """From within an action: these streams, or all, wait no more. Other monitors go on meanwhile."""
        wanted = set(self.pipeline.engine.waiting_rows() if keys is None else keys)
        while waiting := [key for key in self.pipeline.engine.waiting_rows() if key in wanted]:
            await self._learn(waiting)

    async def _confirm_ownership(self) -> None:
        """After the process was suspended. Streams must not go stale for that time."""
        while not self._journal.store.is_owner:
            await self._journal.thread.run(self._journal.store.confirm_ownership)
            await self._services.scoring.run(lambda: self.pipeline.load(None, time.time()))

    async def _score(self, batch: list[InputJob], entry: Input, decoded: list[Decoded]) -> None:
        score = partial(self.pipeline.score, entry, decoded, BASELINES_A_BATCH)
        (receipts, alerts), snapshot = await self.apply(score)
        await batch[-1].synced  # Nobody may see rows that a crash could take back.
        number = await batch[-1].number
        assert number is not None
        self._journal.note(Mark("done", number))
        await self.publish(alerts, snapshot, number)
        self._totals.scoring_failures += any(receipt.outcome == "failed" for receipt, _ in receipts)
        tickets = [ticket for each in batch for ticket in each.tickets]
        self._ingress.release(tickets)
        for ticket, (receipt, must_wait) in zip(tickets, receipts, strict=True):
            if must_wait and ticket.delivery.kind == "document":
                self._waiting_posts.append((ticket.scored, receipt))
            else:
                answer(ticket.scored, receipt)
        if (self.is_learning or self._waiting_posts) and not self._has_turn_queued:
            self._has_turn_queued = True
            self._jobs.put(self._take_turn)
        while self.pipeline.engine.waiting.backlog.bytes > MOST_WAITING_BYTES:
            await self._learn(self.pipeline.engine.waiting_rows())

    async def _take_turn(self) -> None:
        await self._learn(self.pipeline.engine.waiting_rows())
        self._has_turn_queued = self.is_learning
        if self.is_learning:
            self._jobs.put(self._take_turn)
        while self._waiting_posts and not self.is_learning:
            answer(*self._waiting_posts.pop())

    async def _learn(self, keys: Iterable[str]) -> None:
        await self.publish(*await self.apply(partial(self.pipeline.catch_up, keys, TURN_SECONDS)))
