"""A limit on how often something is done."""

import asyncio
import time


class Pace:
    """Each deed earns a rest. Up to `credit` seconds of idleness count towards later rests."""

    def __init__(self, credit: float) -> None:
        self._credit = credit
        self._free_at = -float("inf")

    def owe(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() - self._credit) + seconds

    async def rest(self) -> None:
        await asyncio.sleep(max(self._free_at - time.monotonic(), 0))
