"""Finding what became of a followed file while nobody was reading it."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MARK_BYTES = 4096


def holds(descriptor: int, offset: int, mark: int) -> bool:
    """Whether the bytes before `offset` are those that were read."""
    start = max(0, offset - MARK_BYTES)
    data = os.pread(descriptor, offset - start, start)
    return len(data) == offset - start and zlib.crc32(data) == mark


def find_rotated(path: Path, inode: int, offset: int, mark: int, or_copy: bool) -> Path | None:
    """The file that was being read, under another name; or else a copy of it, named after it."""
    copy = None
    for other, status in _neighbours(path):
        is_namesake = other.name.startswith(path.stem)
        # An inode is used again once its file is gone, so it needs a second witness.
        is_same = status.st_ino == inode and (offset > 0 or is_namesake)
        is_copy = or_copy and offset > 0 and bool(re.match(re.escape(path.stem) + r"[^\w]", other.name))
        if is_same or is_copy:
            with suppress(OSError), other.open("rb") as file:
                if holds(file.fileno(), offset, mark):
                    if is_same:
                        return other
                    # Another machine's file may begin with the same header.
                    copy = other if _is_past_the_header(file.fileno(), offset) else copy
    return copy


def find_successor(path: Path, finished: os.stat_result) -> Path | None:
    """The next file that was rotated away: named like the finished one but for digits, and written later."""
    neighbours = [(other, status) for other, status in _neighbours(path) if other.name.startswith(path.stem)]

    def shape(other: Path) -> str:
        return re.sub(r"[0-9]+", "0", other.name.removeprefix(path.stem))

    shapes = {shape(other) for other, status in neighbours if os.path.samestat(status, finished)}
    later = [
        (status.st_mtime_ns, other)
        for other, status in neighbours
        if shape(other) in shapes and status.st_mtime_ns > finished.st_mtime_ns and status.st_size
    ]
    return min(later)[1] if later else None


def _is_past_the_header(descriptor: int, offset: int) -> bool:
    return offset > MARK_BYTES or os.pread(descriptor, offset, 0).count(b"\n") > 1


def _neighbours(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    with suppress(OSError):
        named = path.stat() if path.exists() else None
        for other in sorted(path.parent.iterdir()):
            with suppress(OSError):
                status = other.stat()
                if other.is_file() and not (named and os.path.samestat(named, status)):
                    yield other, status
