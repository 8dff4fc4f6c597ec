"""glibc keeps big freed blocks for each thread. That saves time, but costs a large fleet about 100 MB."""

import ctypes
import mmap
import platform
from contextlib import suppress
from pathlib import Path

LARGE_BYTES = 512 << 20
_BIG_BLOCK_BYTES = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Heap:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

    def trim_if_large(self) -> None:
        """Once the process is large, have big blocks returned to the system from then on."""
        with suppress(OSError):
            libc = self._libc
            if libc and int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE >= LARGE_BYTES:
                self._libc = None
                libc.mallopt(_M_MMAP_THRESHOLD, _BIG_BLOCK_BYTES)
                libc.mallopt(_M_TRIM_THRESHOLD, 2 * _BIG_BLOCK_BYTES)
                libc.malloc_trim(0)
