"""The `file` source."""

import os
import stat
import time
import zlib
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from bsimon.monitor.config.values import ConfigPath
from bsimon.monitor.sources.base import CHUNK_BYTES, Delivery, Inlet, Position, Source
from bsimon.monitor.sources.rotation import MARK_BYTES, find_rotated, find_successor, holds
from bsimon.monitor.threads import SerialThread

POLL_SECONDS = 0.02
POLLS_PER_WAIT = 20


class FileSource(Source):
    """A file that another program appends to. It is read from its start, and followed through rotation."""

    type: Literal["file"]
    path: ConfigPath = Field(description="It need not exist yet.")

    @field_validator("path")
    @classmethod
    def _not_a_folder(cls, path: Path) -> Path:
        if path.is_dir():
            raise ValueError(f"{path} is a folder")
        return path

    async def read(self, inlet: Inlet) -> None:
        follower = Follower(self.path, inlet.position)
        # A thread of its own, so that a slow disk holds up nothing else.
        thread = SerialThread("file")
        try:
            while True:
                delivery = await thread.run(follower.wait)
                if delivery or follower.is_open:
                    inlet.report(True, f"following {self.path}")
                else:
                    inlet.report(False, f"waiting for {self.path} to appear")
                if delivery:
                    await inlet.deliver(delivery)
        finally:
            thread.submit(follower.close)


class Follower:
    """Reads whatever file has a name now, each byte once.

    It knows its place by an offset and a checksum of the bytes before it. Size alone would miss a file
    that was emptied and has grown again.
    """

    def __init__(self, path: Path, position: Position | None = None) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._offset: int = position["offset"] if position else 0
        self._mark: int = position["mark"] if position else 0
        self._inode: int | None = position["inode"] if position else None
        self._seekable = True

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def wait(self) -> Delivery | None:
        """As `poll`, but waits a moment for something to come."""
        for _ in range(POLLS_PER_WAIT):
            if delivery := self.poll():
                return delivery
            time.sleep(POLL_SECONDS)
        return None

    def poll(self) -> Delivery | None:
        """The next bytes, or the end of a file that was rotated or emptied, or None if nothing is new."""
        descriptor = self._open()
        if descriptor is None:
            return None
        if not self._seekable:
            return _read_pipe(descriptor)

        # Look first and read second: what reaches the old file before the new one starts is then not lost.
        held = os.fstat(descriptor)
        superseded = self._is_superseded(held)
        start = max(0, self._offset - MARK_BYTES)
        seen = self._offset - start
        data = os.pread(descriptor, seen + min(CHUNK_BYTES, max(0, held.st_size - self._offset)), start)
        if len(data) < seen or zlib.crc32(data[:seen]) != self._mark:
            return self._seek_copy()
        if len(data) > seen:
            self._offset, self._mark = start + len(data), zlib.crc32(data[-MARK_BYTES:])
            return Delivery("chunk", data[seen:], self._position())
        if superseded and os.fstat(descriptor).st_size == self._offset:
            self.close()
            if held.st_nlink:
                return self._start_over(held)
            # A file that was overwritten, not moved away, may be a longer copy. The checksum will tell.
            self._inode = None
        return None

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int | None:
        if self._descriptor is None:
            self._take_up(self._path)
            if self._inode is not None and self._seekable and not self._is_where_it_stood():
                self._take_up_rotated()
        return self._descriptor

    def _take_up(self, path: Path) -> bool:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return False
        self.close()
        self._descriptor, self._seekable = descriptor, stat.S_ISREG(os.fstat(descriptor).st_mode)
        return True

    def _is_where_it_stood(self) -> bool:
        if self._descriptor is None:
            return False
        is_same = os.fstat(self._descriptor).st_ino == self._inode
        return is_same and holds(self._descriptor, self._offset, self._mark)

    def _take_up_rotated(self) -> bool:
        """Go on in the file that was being read, or in the copy that was made before it was emptied."""
        if self._inode is None:
            return False
        is_continued = self._descriptor is not None and holds(self._descriptor, self._offset, self._mark)
        rotated = find_rotated(self._path, self._inode, self._offset, self._mark, not is_continued)
        return rotated is not None and self._take_up(rotated)

    def _seek_copy(self) -> Delivery | None:
        return self.poll() if self._take_up_rotated() else self._start_over()

    def _is_superseded(self, held: os.stat_result) -> bool:
        """Whether writing has moved to another file. A writer keeps to the old one until it reopens."""
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return held.st_nlink == 0
        return not os.path.samestat(named, held) and named.st_size > 0

    def _start_over(self, finished: os.stat_result | None = None) -> Delivery:
        self._offset = self._mark = 0
        self._take_up(self._path)  # First, so that a rotation just now cannot hide a file.
        if successor := finished and find_successor(self._path, finished):
            self._take_up(successor)
        return Delivery("restart", position=self._position())

    def _position(self) -> Position:
        self._inode = None if self._descriptor is None else os.fstat(self._descriptor).st_ino
        return {"offset": self._offset, "mark": self._mark, "inode": self._inode}


def _read_pipe(descriptor: int) -> Delivery | None:
    try:
        data = os.read(descriptor, CHUNK_BYTES)
    except BlockingIOError:
        return None
    return Delivery("chunk", data) if data else None
