"""A token bucket, with seconds for tokens."""

import asyncio
import time


class RateLimiter:
    """Each action costs some seconds of waiting. Idle time pays in advance, up to `burst` seconds."""

    def __init__(self, burst: float) -> None:
        self._burst = burst
        self._free_at = -float("inf")

    def spend(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() - self._burst) + seconds

    async def wait(self) -> None:
        await asyncio.sleep(max(self._free_at - time.monotonic(), 0))
