"""Keeps a source reading."""

import asyncio
import logging

from bsimon.monitor.daemon.inbox import Inbox
from bsimon.monitor.sources.base import Delivery, Position, Receipt, Source

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 10.0


class Reader:
    """It is the `Inlet` of its source."""

    def __init__(self, name: str, inbox: Inbox) -> None:
        self.position: Position | None = None
        self.is_up = False
        self._name, self._inbox = name, inbox
        self._detail = ""
        self._task: asyncio.Task[None] | None = None

    def start(self, source: Source, position: Position | None) -> None:
        self.position = position
        self._task = asyncio.create_task(self._read(source))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        receipt = await self._inbox.put(delivery)
        self.position = delivery.advance(self.position)
        return receipt

    def report(self, up: bool, detail: str) -> None:
        if (up, detail) != (self.is_up, self._detail):
            self.is_up, self._detail = up, detail
            log.log(logging.INFO if up else logging.WARNING, "%s: %s", self._name, detail)

    async def _read(self, source: Source) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            try:
                return await source.read(self)
            except Exception as error:
                if self.is_up:
                    pause = FIRST_RETRY_SECONDS
                self.report(False, f"the source failed, and will be tried again: {error}")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
