"""glibc keeps freed memory for each thread. That saves time, but costs up to about 100 MB."""

import ctypes
import mmap
import platform
import time
from contextlib import suppress
from pathlib import Path

TRIM_SECONDS = 5.0
LARGE_BYTES = 512 << 20
_BIG_BLOCK_BYTES = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Heap:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._trimmed_at = time.monotonic()

    def trim_if_due(self) -> None:
        """Return free memory to the system. Once the process is large, big blocks go back when freed."""
        if self._libc is None or time.monotonic() - self._trimmed_at < TRIM_SECONDS:
            return
        self._trimmed_at = time.monotonic()
        with suppress(OSError):
            if int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE >= LARGE_BYTES:
                self._libc.mallopt(_M_MMAP_THRESHOLD, _BIG_BLOCK_BYTES)
                self._libc.mallopt(_M_TRIM_THRESHOLD, 2 * _BIG_BLOCK_BYTES)
        self._libc.malloc_trim(0)
