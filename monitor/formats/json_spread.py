"""JSON objects that do not come one to a line: the elements of an array, or indented ones."""

import re

import numpy as np

from bsimon.monitor.formats import limits
from bsimon.monitor.formats.lines import NEWLINE, NO_LINES, Lines, positions
from bsimon.monitor.formats.report import quote
from bsimon.monitor.formats.splitting import Splitter

_BETWEEN = np.zeros(256, np.bool_)
_BETWEEN[list(b"[], \t\r\n")] = True
_NEXT_OBJECT = re.compile(rb"\}\s*,?\s*(?=\{\s*\")")


def without_escapes(lines: Lines) -> Lines:
    """The same places, with no quote left that is part of a string."""
    if b"\\" not in lines.data:
        return lines
    return Lines(lines.data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), lines.ends, lines.numbers)


class ObjectSplitter(Splitter):
    """Rewrites the outermost objects of a stream as lines."""

    ENDS = b"{}"

    def split(self, data: bytes, final: bool) -> Lines:
        if self._skipping:
            start = _NEXT_OBJECT.search(data)
            self._skipping = start is None
            data = data[start.end() :] if start else b""
        self._half += data
        # A long envelope is a whole file, and to seek its end in each piece would take quadratic time.
        is_long = len(self._half) - len(data) > limits.RECORD_BYTES
        may_end = data.endswith((b"]}\n", b"\n}\n")) if is_long else self.ENDS[1] in data
        objects = self._objects() if final or may_end else NO_LINES
        if not self._drop_if_long() and final and (rest := bytes(self._half).strip(b"[], \t\r\n")):
            self._report.reject("syntax", self._number, f"{quote(rest)} is not a whole JSON object")
        return objects

    def _objects(self) -> Lines:
        lines = Lines.of(bytes(self._half) + b"\n", self._number)
        plain = without_escapes(lines)
        braces = positions((plain.find(self.ENDS[0]) | plain.find(self.ENDS[1])) & plain.unquoted)
        steps = np.where(lines.array[braces] == self.ENDS[0], 1, -1)
        depth = steps.cumsum()
        depth -= np.minimum.accumulate(np.minimum(depth, 0))  # A stray closing brace closes nothing.
        stops = braces[(depth == 0) & (np.append(0, depth[:-1]) == 1)] + 1
        if not len(stops):
            return NO_LINES
        starts = braces[(depth == 1) & (steps == 1)][: len(stops)]
        del self._half[: stops[-1]]
        self._number += int(np.searchsorted(lines.ends, stops[-1]))

        lengths = np.diff(np.column_stack([starts, stops]).ravel(), prepend=0)
        inside = np.repeat(np.tile([False, True], len(starts)), lengths)
        between = np.flatnonzero(~inside)
        junk = np.zeros(len(starts), np.bool_)
        junk[np.searchsorted(starts, between[~_BETWEEN[lines.array[between]]])] = True
        numbers = lines.numbers[np.searchsorted(lines.ends, starts)]
        self._report.reject_all("syntax", junk, numbers, lambda _: "something other than a JSON object")

        flat = np.frombuffer(lines.data.replace(b"\n", b" ").replace(b"\r", b" "), np.uint8)[: stops[-1]]
        ends = (stops - starts).cumsum()
        return Lines(np.insert(flat[inside], ends, NEWLINE).tobytes(), ends + np.arange(len(ends)), numbers)


class PackSplitter(ObjectSplitter):
    """Rewrites the outermost arrays as lines, since the records of a SenML pack depend on each other."""

    ENDS = b"[]"
