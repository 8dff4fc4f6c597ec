"""Pauses between attempts at something that keeps failing."""

import asyncio
from contextlib import suppress


class Backoff:
    """Each pause is twice the one before, up to the longest."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    async def wait(self, at_least: float = 0.0, until: asyncio.Event | None = None) -> None:
        """`until` ends the pause early."""
        pause, self._next = self._next, min(2 * self._next, self._longest)
        await wait_at_most(max(pause, at_least), until or asyncio.Event())


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
