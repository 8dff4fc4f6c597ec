"""Cuts a stream of bytes into whole lines."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.json_nesting import may_hold_records
from bsimon.monitor.formats.lines import NEWLINE, NO_LINES, RETURN, Lines, total
from bsimon.monitor.formats.report import Report, quote, setting

TOO_LONG = f"the record is longer than the limit of {limits.RECORD_BYTES:,} bytes"
_LONE_RETURN = re.compile(rb"\r(?!\r?\n)")
_UNDECODED = re.compile("[\udc80-\udcff]")
_OPENS_CELL = re.compile(rb'(?:^|[,;\t|])"(?:[^"]|"")*+$')
_CLOSES_CELL = re.compile(rb'(?:[^"]|"")*+"(?:[,;\t|]|$)')


class Splitter(ABC):
    """Cuts a stream into records, and keeps the half record at the end of each piece for the next."""

    def __init__(self, report: Report, number: int = 1, json: bool = False) -> None:
        self._report, self._is_json = report, json
        self._half = bytearray()
        self._number = number
        self._skipping = False
        """Whether the rest of an over-long record is still to come."""

    @abstractmethod
    def split(self, data: bytes, final: bool) -> Lines: ...

    def _drop_if_long(self) -> bool:
        """A JSON record may be long if it can be an envelope, which shows when it is whole."""
        is_open = self._is_json and may_hold_records(self._half[:65536])
        if too_long := len(self._half) > (limits.ENVELOPE_BYTES if is_open else limits.RECORD_BYTES + 1):
            self._report.reject("size", self._number, TOO_LONG)
            self._half.clear()
            self._skipping = True
        return too_long

    def state(self) -> list[Any]:
        return [self._half.decode("latin-1"), self._number, self._skipping]

    def restore(self, state: list[Any]) -> None:
        half, self._number, self._skipping = state
        self._half = bytearray(half, "latin-1")


class LineSplitter(Splitter):
    def split(self, data: bytes, final: bool) -> Lines:
        if self._skipping:
            _, newline, data = data.partition(b"\n")
            self._skipping = not newline
        # A return at the very end may be the first half of a line ending.
        cut = len(data) if final else data.rfind(b"\n") + 1 or len(data[:-1].rpartition(b"\r")[0])
        lines = NO_LINES
        if cut or final:
            whole = b"".join([self._half, memoryview(data)[:cut]]) if self._half else data[:cut]
            if not final and not whole.endswith(b"\n"):
                cut += 1
            self._half.clear()
            lines = self._lines(whole + b"\n" if whole and whole[-1] != NEWLINE else whole)
        self._half += data[cut:]
        self._number += self._drop_if_long()
        return lines

    def _lines(self, data: bytes) -> Lines:
        lines = Lines.of(data, self._number)
        if RETURN in data:
            endings = np.count_nonzero(lines.array[lines.ends - 1] == RETURN)
            if total(data, RETURN) > endings:
                lines = Lines.of(_LONE_RETURN.sub(b"\n", data).replace(b"\r", b""), self._number)
        self._number += len(lines)
        return lines if self._is_json else without_long(lines, self._report)


def without_long(lines: Lines, report: Report) -> Lines:
    if len(lines.data) <= limits.RECORD_BYTES:
        return lines
    long = lines.lengths > limits.RECORD_BYTES
    report.reject_all("size", long, lines.numbers, lambda _: TOO_LONG)
    return lines.select(~long)


def without_undecodable(lines: Lines, report: Report) -> Lines:
    if lines.data.isascii():
        return lines
    try:
        lines.data.decode()
    except UnicodeDecodeError:
        marked = _UNDECODED.sub("\0", lines.data.replace(b"\0", b" ").decode(errors="surrogateescape"))
        bad = lines.count(Lines.of(marked.encode()).find(0)) > 0
        advice = f"is not UTF-8; name the encoding with {setting('format.encoding')}"
        report.reject_all("encoding", bad, lines.numbers, lambda i: f"{quote(lines[i])} {advice}")
        return lines.select(~bad)
    return lines


def join_quoted(lines: Lines, final: bool) -> tuple[Lines, Lines]:
    """Make one line of those that a quoted cell runs over. Also returns those whose cell is still open."""
    if b'"' not in lines.data or not lines.unclosed.any():
        return lines, NO_LINES
    continued: Flags = np.zeros(len(lines), np.bool_)
    waiting = NO_LINES
    for first in np.flatnonzero(lines.unclosed).tolist():
        if (first and continued[first - 1]) or not _OPENS_CELL.search(lines[first]):
            continue
        last = _closing_line(lines, first)
        if last < len(lines):
            continued[first:last] = True
        elif not final:
            lines, waiting = lines.split(first)
            continued = continued[:first]
            break
    array = lines.array.copy()
    breaks = lines.ends[continued]
    array[breaks] = array[breaks[array[breaks - 1] == RETURN] - 1] = ord(" ")
    return Lines(array.tobytes(), lines.ends[~continued], lines.numbers[~np.roll(continued, 1)]), waiting


def _closing_line(lines: Lines, first: int) -> int:
    """Where the record that begins at `first` ends: `first` if it is broken, past the end if unknown."""
    for index in range(first + 1, first + limits.CELL_LINES):
        if index == len(lines):
            return index
        if b'"' in lines[index].replace(b'""', b""):
            if not _CLOSES_CELL.match(lines[index]):
                break
            if lines.unclosed[index]:
                return index
    return first
