"""From a broker to a monitor, and the acknowledgements back."""

import asyncio
from collections import deque
from collections.abc import Callable

from bsimon.monitor.sources.base import Delivery, Inlet, Messages, Position, Receipt

PARTING_SECONDS = 2.0


class Relay:
    """Serves one connection. It acknowledges in the order of sending, and only after the receipt."""

    def __init__(self, inlet: Inlet) -> None:
        self._inlet = inlet
        self._open: deque[tuple[asyncio.Future[Receipt], Callable[[], None]]] = deque()
        self._is_refused = False

    async def send(self, messages: Messages, position: Position, acknowledge: Callable[[], None]) -> None:
        """Waits for room, but not for the receipt."""
        if self._is_refused:
            await asyncio.Future()  # The monitor has stopped. The broker keeps the rest for its next start.
        delivery = Delivery("messages", position=position, messages=messages if messages.payloads else None)
        receipt = asyncio.ensure_future(await self._inlet.deliver(delivery))
        self._open.append((receipt, acknowledge))
        receipt.add_done_callback(self._settle)

    async def wait_until_fewer_than(self, count: int) -> None:
        """Of deliveries that have no receipt yet."""
        while len(self._open) >= count:
            await asyncio.wait([self._open[0][0]])

    async def close(self) -> None:
        """Give the last receipts a moment. Nothing is acknowledged after this."""
        try:
            if self._open:
                await asyncio.wait([receipt for receipt, _ in self._open], timeout=PARTING_SECONDS)
        finally:
            self._open.clear()

    def _settle(self, _: object) -> None:
        while self._open and self._open[0][0].done():
            receipt, acknowledge = self._open.popleft()
            self._is_refused |= receipt.cancelled() or receipt.result().outcome == "refused"
            if not self._is_refused:
                acknowledge()
