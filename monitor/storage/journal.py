"""Numbered records, appended to files called segments. docs/architecture.md gives the layout."""

import os
import re
import secrets
import shutil
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.files import PRIVATE_FILE, name_of, numbered, sync_folder

FORMAT = 1
_TITLE = b"bsimon journal %d\n" % FORMAT
_MARKER_BYTES = 8
_WORTH_FREEING_BYTES = 1 << 20
_PLACE = struct.Struct("<QQ")
_HEAD = struct.Struct(f"<{_MARKER_BYTES}sI{_PLACE.size}s")


class Journal:
    """A record is added, then written, which outlasts the process, then synced, which outlasts the machine.

    After a failure nothing is known of what a file holds, so whatever was not synced is written again to a
    new segment. Use it from one thread at a time.
    """

    def __init__(self, folder: Path) -> None:
        self.last = 0
        """The number of the latest record."""
        self._folder = folder
        self._latest = folder / "latest-journal"
        """Holds the number of the latest segment."""
        self._unsynced: list[bytes] = []
        self._first = self._written = 0
        self._file: BinaryIO | None = None
        self._marker = b""
        self._is_listed = False

    def read(self, after: int, on_damage: Callable[[str], None]) -> Iterator[bytes]:
        """The sound records whose numbers are above `after`. New ones are numbered on from these."""
        self.last = after
        for path in self._segments(after)[1]:
            with path.open("rb") as file:
                os.fsync(file.fileno())  # Its writer may have died before it could.
                records, is_damaged = _parse(file.read(), path)
            if is_damaged:
                copy = shutil.copy(path, path.with_suffix(".damaged"))
                on_damage(f"{path} is damaged; its sound entries are used, and a copy is kept as {copy}")
            for number, record in records:
                if number > self.last + 1:
                    on_damage(f"entries {self.last + 1} to {number - 1} of the journal are lost")
                if number > self.last:
                    self.last = number
                    yield bytes(record)
        # A gap between segments shows in the numbers, but a missing last one would not.
        with suppress(FileNotFoundError, ValueError):
            latest = int(self._latest.read_bytes())
            if latest > after and not (path := self._folder / name_of("journal", latest)).exists():
                on_damage(f"{path} is missing: the journal's entries from {latest} on are lost")

    def add(self, record: bytes) -> None:
        self._unsynced.append(record)
        self.last += 1

    def write_ahead(self, record: bytes) -> None:
        """Add and write. If that raises OSError, the record is as if it had never been added."""
        self.add(record)
        try:
            self.write()
        except OSError:
            self._unsynced.pop()
            self.last -= 1
            raise

    def write(self) -> None:
        first = self.last + 1 - len(self._unsynced)
        try:
            for record in self._unsynced[self._written :]:
                file = self._file or self._begin_segment(first)
                place = _PLACE.pack(first + self._written, len(record))
                _write(file, _HEAD.pack(self._marker, zlib.crc32(record, zlib.crc32(place)), place))
                _write(file, record)
                self._written += 1
        except OSError:
            self.end_segment()
            raise

    def sync(self) -> None:
        self.write()
        if self._file is None or not self._unsynced:
            return
        try:
            os.fsync(self._file.fileno())
            # Only recovery reads the file. Memory that is freed now is quicker to write to than fresh pages.
            if sys.platform == "linux" and sum(map(len, self._unsynced)) >= _WORTH_FREEING_BYTES:
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if not self._is_listed:
                sync_folder(self._folder)
                self._name_latest()
        except OSError:
            self.end_segment()
            raise
        self._unsynced, self._written, self._is_listed = [], 0, True

    def end_segment(self) -> None:
        file, self._file, self._written = self._file, None, 0
        if file:
            file.close()

    def discard(self, through: int) -> None:
        """Delete the segments that hold no later record. Any thread may do this."""
        for path in self._segments(through)[0]:
            path.unlink()

    def _segments(self, number: int) -> tuple[list[Path], list[Path]]:
        """Those that are known to end at or before a record, and the rest."""
        segments = numbered(self._folder, "journal")
        ended = sum(following <= number + 1 for _, (following, _) in pairwise(segments))
        paths = [path for _, path in segments]
        return paths[:ended], paths[ended:]

    def _name_latest(self) -> None:
        """Not synced: if this write is lost, the worst is that a missing segment goes unnoticed."""
        with os.fdopen(os.open(self._latest, os.O_WRONLY | os.O_CREAT, PRIVATE_FILE), "wb") as file:
            file.write(b"%016d\n" % self._first)

    def _begin_segment(self, first: int) -> BinaryIO:
        self._first = first
        path = self._folder / name_of("journal", first)
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, PRIVATE_FILE), "wb", 0)
        # Random, so that no sender can make part of a body look like a record.
        self._marker, self._is_listed = secrets.token_bytes(_MARKER_BYTES), False
        _write(self._file, _TITLE + self._marker)
        return self._file


def _write(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _parse(data: bytes, path: Path) -> tuple[list[tuple[int, memoryview]], bool]:
    """A segment's sound records, and whether it holds anything but those and an unfinished last one."""
    title = re.match(rb"bsimon journal ([0-9]{1,9})\n", data)
    if title and int(title[1]) != FORMAT:
        raise UserError(f"{path} is of format {int(title[1])}, and this bsimon reads format {FORMAT}")
    records, is_damaged = [], False
    offset = len(_TITLE) + _MARKER_BYTES
    marker = data[len(_TITLE) : offset]
    while offset + _HEAD.size <= len(data):
        seen, checksum, place = _HEAD.unpack_from(data, offset)
        number, length = _PLACE.unpack(place)
        start = offset + _HEAD.size
        record = memoryview(data)[start : start + length]
        if len(record) == length and zlib.crc32(record, zlib.crc32(place)) == checksum:
            records.append((number, record))
            offset, marker = start + length, seen
            continue
        following = data.find(marker, offset + 1) if any(marker) else -1
        if following < 0:
            # A power cut can leave zeros where a write had not arrived.
            is_unfinished = (seen == marker and len(record) < length) or not data[offset:].strip(b"\0")
            return records, is_damaged or not is_unfinished
        offset, is_damaged = following, True
    return records, is_damaged
