"""The queue between a source and the journal."""

import asyncio

from bsimon.monitor.sources.base import Delivery, Receipt

Waiting = tuple[Delivery, asyncio.Future[Receipt]]

CAPACITY_BYTES = 4 << 20
_OVERHEAD_BYTES = 256
_MESSAGE_OVERHEAD_BYTES = 100
"""Python's, for a payload, its key and its time."""


class Inbox:
    """Bounded by bytes. When it is full a source waits, and nothing is dropped."""

    def __init__(self, capacity: int = CAPACITY_BYTES) -> None:
        self.size = 0
        self._capacity = capacity
        self._waiting: list[Waiting] = []
        self._turn = asyncio.Lock()
        self._emptied = asyncio.Event()
        self._stirred = asyncio.Event()
        self._refusal: Receipt | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    async def put(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        async with self._turn:
            if self.size >= self._capacity:
                self._emptied.clear()
                await self._emptied.wait()
            receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
            self._waiting.append((delivery, receipt))
            count = len(delivery.messages.payloads) if delivery.messages else 0
            self.size += delivery.size + _OVERHEAD_BYTES + count * _MESSAGE_OVERHEAD_BYTES
            self._stirred.set()
            if self._refusal:
                self.close(self._refusal)
            return receipt

    async def wait(self, patience: float) -> None:
        """For a delivery, for `wake`, or for `patience` seconds."""
        timer = asyncio.get_running_loop().call_later(patience, self.wake)
        try:
            await self._stirred.wait()
        finally:
            timer.cancel()
        self._stirred.clear()

    def take(self) -> list[Waiting]:
        """All that waits, oldest first."""
        taken, self._waiting, self.size = self._waiting, [], 0
        self._emptied.set()
        return taken

    def close(self, refusal: Receipt) -> None:
        """From now on a request gets `refusal`, and nothing else gets a receipt."""
        self._refusal = refusal
        for delivery, promise in self.take():
            if delivery.kind == "document" and not promise.done():
                promise.set_result(refusal)

    def wake(self) -> None:
        self._stirred.set()
