"""Recognises messages that a broker sends again because their acknowledgement did not reach it."""

import base64
import struct
from typing import NamedTuple
from zlib import crc32

from bsimon.monitor.sources.base import Position

RECEIVE_MAXIMUM = 32_768
"""The most messages that may be unacknowledged, and so the number of marks that are kept.

It is half of the packet ids. A broker that takes ids in turn then never has one in flight whose previous
message is still remembered, which could be mistaken for it.
"""
_MARK = struct.Struct("<HI")
"""A message's packet id, and a checksum of its topic and payload."""
_PAGE_MARKS = 64


class Arrival(NamedTuple):
    topic: str
    payload: bytes
    mid: int
    """Its packet id."""
    qos: int
    dup: bool
    retain: bool
    time: int
    """Nanoseconds since the epoch."""


class Redeliveries:
    """A ring of the latest messages' marks.

    A client cannot know which of its acknowledgements arrived, so a mark is kept until the ring overwrites
    it. The ring is stored in the source's position, in pages, so that a delivery carries only those that it
    changed.
    """

    def __init__(self, position: Position) -> None:
        self._count = self._stored = int(position.get("marked", 0))
        self._ring = bytearray(RECEIVE_MAXIMUM * _MARK.size)
        for page in range(RECEIVE_MAXIMUM // _PAGE_MARKS):
            marks, start = base64.b64decode(position.get(f"marks/{page}", "")), _offset(page * _PAGE_MARKS)
            self._ring[start : start + len(marks)] = marks
        self._expected: dict[int, int] = {}
        # Release 0.1.0 stored one checksum of the packet id and the payload together.
        packed = b"" if self._count else base64.b64decode(position.get("marks", ""))
        self._old_marks = {mark for (mark,) in struct.iter_unpack("<I", packed)}

    def reconnect(self, resumed: bool) -> None:
        """A broker sends nothing again unless it has `resumed` the session."""
        if not resumed:
            self._count = self._stored = 0
            self._old_marks = set()
        numbers = range(max(self._count - RECEIVE_MAXIMUM, 0), self._count)
        # An id is used again only after its acknowledgement, so of two marks with one id the later counts.
        self._expected = dict(_MARK.unpack_from(self._ring, _offset(number)) for number in numbers)

    def is_repeat(self, message: Arrival) -> bool:
        """Whether it has been seen before. If not, it is remembered."""
        if not message.qos:
            return False
        checksum = crc32(message.payload, crc32(message.topic.encode() + b"\0"))
        if message.dup and self._expected.get(message.mid) == checksum:
            return True
        _MARK.pack_into(self._ring, _offset(self._count), message.mid, checksum)
        self._count += 1
        return message.dup and crc32(message.payload, message.mid) in self._old_marks

    def changes(self) -> Position:
        """What the position must gain since this was last called."""
        changed: Position = {"marked": self._count}
        first = max(self._stored, self._count - RECEIVE_MAXIMUM)
        for number in range(first - first % _PAGE_MARKS, self._count, _PAGE_MARKS):
            marks = self._ring[_offset(number) : _offset(number) + _PAGE_MARKS * _MARK.size]
            changed[f"marks/{number % RECEIVE_MAXIMUM // _PAGE_MARKS}"] = base64.b64encode(marks).decode()
        self._stored = self._count
        return changed


def _offset(number: int) -> int:
    return number % RECEIVE_MAXIMUM * _MARK.size
