"""Keeps glibc from hoarding freed memory. With any other C library, nothing is done."""

import asyncio
import ctypes
import mmap
import platform
from contextlib import suppress
from pathlib import Path

TRIM_SECONDS = 5.0
LARGE_BYTES = 512 << 20
_BIG_BLOCK_BYTES = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


async def keep_trimming() -> None:
    """Start it before any thread, since a heap that exists stays."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Each thread would get a heap of its own, whose free end is never trimmed.
    libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        # Once the process is large, big blocks go back as soon as they are freed, which costs time.
        with suppress(OSError):
            if int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE >= LARGE_BYTES:
                libc.mallopt(_M_MMAP_THRESHOLD, _BIG_BLOCK_BYTES)
                libc.mallopt(_M_TRIM_THRESHOLD, 2 * _BIG_BLOCK_BYTES)
        await asyncio.to_thread(libc.malloc_trim, 0)
