"""Gives back memory that libraries hold for no use. It does nothing but on Linux with glibc."""

import ctypes
import mmap
import platform
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

LARGE_BYTES = 512 << 20
RELEASE_SECONDS = 2.0
_BIG_BLOCK_BYTES = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Read-only, and with no page that differs from the file, so that any of them can be read from it again.
_COMPILER_MAPPING = re.compile(
    rb"^([0-9a-f]+)-([0-9a-f]+) r-.p .*/libllvmlite\.so\n"
    rb"(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB$",
    re.MULTILINE,
)


class Heap:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._is_large = False
        self._released_at = -RELEASE_SECONDS

    def tidy(self, now: float) -> None:
        """Cheap enough to follow every job."""
        if self._libc:
            with suppress(OSError):
                self._stop_hoarding(self._libc)
                self._release_compiler(self._libc, now)

    def _stop_hoarding(self, libc: ctypes.CDLL) -> None:
        """glibc keeps big freed blocks for each thread. That saves time, but costs a fleet about 100 MB."""
        if self._is_large:
            return
        if int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE >= LARGE_BYTES:
            self._is_large = True
            libc.mallopt(_M_MMAP_THRESHOLD, _BIG_BLOCK_BYTES)
            libc.mallopt(_M_TRIM_THRESHOLD, 2 * _BIG_BLOCK_BYTES)
            libc.malloc_trim(0)

    def _release_compiler(self, libc: ctypes.CDLL, now: float) -> None:
        """Loading a kernel maps 60 MB of LLVM's code, which running it does not need."""
        if now - self._released_at >= RELEASE_SECONDS:
            self._released_at = now
            for start, end in self._compiler:
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)

    @cached_property
    def _compiler(self) -> list[tuple[int, int]]:
        found = _COMPILER_MAPPING.findall(Path("/proc/self/smaps").read_bytes())
        return [(int(start, 16), int(end, 16)) for start, end in found]
