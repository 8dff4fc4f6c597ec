"""A block of lines, and counts for all of them at once.

Polars reads a block as a whole or not at all, so bad records are found beforehand. Masks over the
bytes are packed 64 to a word, which makes that a small share of the cost of reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Ints

Bits = NDArray[np.uint64]
NEWLINE, RETURN, QUOTE = b'\n\r"'
LARGE_BYTES = 1 << 20
_CACHED = 1 << 18
"""Bytes compared at a time, so that the mask stays in the processor's cache."""


def marks_of(data: bytes, byte: int) -> Bits:
    array, words = np.frombuffer(data, np.uint8), np.zeros(len(data) // 64 + 1, np.uint64)
    for at in range(0, len(data) if byte in data else 0, _CACHED):
        packed = np.packbits(array[at : at + _CACHED] == byte, bitorder="little")
        words.view(np.uint8)[at // 8 : at // 8 + len(packed)] = packed
    return words


def positions(bits: Bits) -> Ints:
    places = np.flatnonzero(bits.view(np.uint8) != 0)
    marked = bits.view(np.uint8)[places]
    if (marked & (marked - 1)).any():
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_))
    return 8 * places + np.bitwise_count(marked - 1)  # No eight bytes have two marks.


def total(data: bytes, byte: int) -> int:
    """How often a byte occurs. Much cheaper than `bytes.count`, or than to count it in each line."""
    array, starts = np.frombuffer(data, np.uint8), range(0, len(data) if byte in data else 0, _CACHED)
    return sum(int(np.count_nonzero(array[at : at + _CACHED] == byte)) for at in starts)


def split_text(text: str) -> pl.Series:
    if len(text) < 1 << 14:  # To start Polars would take longer than this.
        return pl.Series(text.split("\n"), dtype=pl.String)
    return pl.Series(pl.Series([text]).str.split("\n")[0])


def just_after(bits: Bits) -> Bits:
    """The bytes that follow a marked one."""
    moved: Bits = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> 63
    return moved


def just_before(bits: Bits) -> Bits:
    """The bytes that a marked one follows."""
    moved: Bits = bits >> np.uint64(1)
    moved[:-1] |= bits[1:] << 63
    return moved


@dataclass(frozen=True)
class Lines:
    data: bytes
    ends: Ints
    """(n,) where the newline of each is."""
    numbers: Ints
    """(n,) their places in the input, from 1."""

    @staticmethod
    def of(data: bytes, first: int = 1) -> "Lines":
        """`data` is empty or ends in a newline."""
        if len(data) <= _CACHED:
            ends = (np.frombuffer(data, np.uint8) == NEWLINE).nonzero()[0]
        else:
            ends = positions(marks_of(data, NEWLINE))
        return Lines(data, ends, np.arange(first, first + len(ends)))

    @staticmethod
    def of_messages(payloads: Sequence[bytes], numbers: Ints) -> "Lines":
        """Each line has the number of its message."""
        lines = Lines.of(b"\n".join([*payloads, b""]))
        if len(lines) > len(payloads):
            numbers = np.repeat(numbers, [payload.count(b"\n") + 1 for payload in payloads])
        return lines.numbered(numbers)

    @staticmethod
    def join(blocks: "list[Lines]") -> "Lines":
        blocks = [block for block in blocks if len(block)]
        if len(blocks) < 2:
            return blocks[0] if blocks else NO_LINES
        numbers = np.concatenate([block.numbers for block in blocks])
        return Lines.of(b"".join(block.data for block in blocks)).numbered(numbers)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].removesuffix(b"\r")

    @property
    def is_large(self) -> bool:
        """Whether it is worth giving to `uniform`. Small inputs need not wait for that to be compiled."""
        return len(self.data) >= LARGE_BYTES

    @cached_property
    def array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def starts(self) -> Ints:
        starts = np.zeros_like(self.ends)
        starts[1:] = self.ends[:-1] + 1
        return starts

    @cached_property
    def lengths(self) -> Ints:
        """Without the line ending."""
        lengths: Ints = self.ends - self.starts - (self.array[self.ends - 1] == RETURN)
        return lengths

    @cached_property
    def braces(self) -> int:
        """How many opening ones there are."""
        return total(self.data, ord("{"))

    @cached_property
    def quotes(self) -> Bits:
        return self.find(QUOTE)

    @cached_property
    def unclosed(self) -> Flags:
        """Which lines have an odd number of quotes."""
        return (self.count(self.quotes) & 1).astype(np.bool_)

    @cached_property
    def unquoted(self) -> Bits:
        """The bytes outside quotes. An open quote ends with its line."""
        inside = self.quotes.copy()
        if len(ends := self.ends[self.unclosed]):
            np.bitwise_or.at(inside, ends >> 6, np.uint64(1) << (ends & 63).astype(np.uint64))
        # A running exclusive-or: first within each word, then carried from word to word.
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
        return ~inside

    @cached_property
    def _end_bits(self) -> tuple[Ints, Bits]:
        return self.ends >> 6, (self.ends & 63).view(np.uint64)

    def find(self, byte: int) -> Bits:
        return marks_of(self.data, byte)

    def count(self, bits: Bits) -> Ints:
        """How many of the bits each line has."""
        word, bit = self._end_bits
        counts: Ints = np.bitwise_count(bits).cumsum(dtype=np.int64)[word]
        counts -= np.bitwise_count(bits[word] >> bit)
        counts[1:] -= counts[:-1]
        return counts

    def text(self) -> pl.Series:
        """Of one or more lines."""
        return split_text(self.data[:-1].decode(errors="replace"))

    def numbered(self, numbers: Ints) -> "Lines":
        return Lines(self.data, self.ends, numbers)

    def rewritten(self, data: bytes) -> "Lines":
        """The same lines with other content."""
        return Lines.of(data).numbered(self.numbers)

    def select(self, keep: Flags) -> "Lines":
        if keep.all():
            return self
        if not keep.any():
            return NO_LINES
        edges = (np.append(keep, False) != np.append(False, keep)).nonzero()[0]
        runs = zip(self.starts[edges[::2]].tolist(), self.ends[edges[1::2] - 1].tolist(), strict=True)
        view = memoryview(self.data)
        data = b"".join([view[start : end + 1] for start, end in runs])
        return Lines(data, (self.ends - self.starts + 1)[keep].cumsum() - 1, self.numbers[keep])

    def split(self, index: int) -> "tuple[Lines, Lines]":
        return self.between(0, index), self.between(index, len(self))

    def between(self, start: int, stop: int) -> "Lines":
        if start >= min(stop, len(self)):
            return NO_LINES
        at, ends = self.starts[start], self.ends[start:stop]
        return Lines(self.data[at : ends[-1] + 1], ends - at, self.numbers[start:stop])

    def starting(self, prefix: bytes) -> Flags:
        """Which lines begin with `prefix`."""
        matches = np.flatnonzero(self.array[self.starts] == prefix[0])
        matches = matches[self.lengths[matches] >= len(prefix)]
        for offset in range(0, len(prefix), 64):
            part = np.frombuffer(prefix[offset : offset + 64], np.uint8)
            places = self.starts[matches, None] + np.arange(offset, offset + len(part))
            matches = matches[(self.array[places] == part).all(axis=1)]
        found = np.zeros(len(self), np.bool_)
        found[matches] = True
        return found

    def state(self) -> tuple[str, list[int]]:
        return self.data.decode("latin-1"), self.numbers.tolist()

    @staticmethod
    def restored(state: tuple[str, list[int]]) -> "Lines":
        return Lines.of(state[0].encode("latin-1")).numbered(np.array(state[1], np.int64))


NO_LINES = Lines.of(b"")
