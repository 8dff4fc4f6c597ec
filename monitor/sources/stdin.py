"""The `stdin` source."""

import asyncio
import os
import sys
from typing import Literal

from bsimon.monitor.sources.base import CHUNK_BYTES, Delivery, Inlet, Source


class StdinSource(Source):
    """Standard input. The daemon keeps serving after it ends."""

    type: Literal["stdin"]

    async def read(self, inlet: Inlet) -> None:
        if sys.stdin is not None:
            inlet.report(True, "reading standard input")
            await inlet.deliver(Delivery("begin"))
            while data := await _read(sys.stdin.fileno()):
                await inlet.deliver(Delivery("chunk", data))
            await (await inlet.deliver(Delivery("end")))
        inlet.report(False, "standard input has ended; still serving")


async def _read(descriptor: int) -> bytes:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    try:
        loop.add_reader(descriptor, readable.set)
    except PermissionError:  # A regular file cannot be watched, and never makes its reader wait for long.
        return await asyncio.to_thread(os.read, descriptor, CHUNK_BYTES)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    return os.read(descriptor, CHUNK_BYTES)
