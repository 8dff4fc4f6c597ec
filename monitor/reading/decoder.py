"""Live input to rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_ROWS, Batch, Labels, Rejection
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.assembly import Assembler, is_newest_first
from bsimon.monitor.formats.cells import to_keys
from bsimon.monitor.formats.readings import Envelope, Interpreter, Readings
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.roles import text_rule
from bsimon.monitor.formats.table import Table
from bsimon.monitor.formats.text import TextReader

_UNQUOTABLE = bytes(range(32)) + b'"\\'
_ATTEMPTS = 32
_SMALL_BYTES = 1 << 15
"""Below this, a body costs more to begin than to read."""
_BARE_NUMBER = re.compile(rb"\s*[-+]?\.?\d[\d.eE+-]{0,40}\s*")
_ONE_WORD = re.compile(rb"\s*[\w.+-]{0,40}\s*")
_BARE_NUMBERS_TO_TRUST = 5


class Decoder:
    """One monitor's input. It keeps what it has inferred, and is used in one of three ways.

    Bad records become `Batch.rejections`. Input that cannot be understood as a whole raises `UserError`.
    Until some record has been good, nothing that was inferred is binding.
    """

    def __init__(self, format: FormatConfig, fields: FieldsConfig) -> None:
        self._format, self._fields = format, fields
        self._report = Report()
        self._reader = self._new_reader()
        self._interpreter = Interpreter(fields, self._report)
        self._assembler = Assembler(fields, self._report)
        self._heading = b""
        """A header that came as a message of its own, before any row."""
        self._has_plain_rows = False
        """Whether the last records were each a row, with a meaning that no earlier one bears on."""
        self._doubtful: list[tuple[str, str | None, int | None]] = []
        """The text, key and time of first messages that are bare numbers."""

    def feed(self, data: bytes) -> Batch:
        """The next piece of a stream, cut anywhere."""
        return self._reported(self._rows(self._reader.read(data, final=False)))

    def finish(self) -> Batch:
        """The end of the stream: a last line without a newline, and rows still being joined."""
        rows = self._rows(self._reader.read(b"", final=True))
        return self._reported(Batch.join([rows, self._assembler.flush()]))

    def restart(self) -> None:
        """The stream begins anew, with or without its header. A half line is dropped."""
        self._reader.restart()

    def document(self, data: bytes) -> Batch:
        """A whole body, in any text format. CSV may leave out a header that an earlier body had."""
        with self._on_trial():
            self._reader.restart()
            return self._reported(self._rows(self._reader.read(data, final=True)))

    def table(self, frame: pl.DataFrame) -> Batch:
        """The next rows, as a table in memory."""
        self._report.unit = "row"
        with self._on_trial():
            return self._reported(self._rows(Table.of(frame)))

    def documents(self, bodies: Sequence[bytes]) -> Iterator[Batch | UserError]:
        """What `document` gives or raises for each. Small bodies that are alike are read together."""
        for opening, group in groupby(bodies, _opening):
            alike = list(group)
            may_join = len(alike) > 1 and self._has_plain_rows and not self._format.encoding
            if may_join and opening is not None and (batches := self._together(alike, bool(opening))):
                yield from batches
                continue
            for body in alike:
                try:
                    yield self.document(body)
                except UserError as error:
                    yield error

    def _together(self, bodies: list[bytes], headed: bool) -> list[Batch]:
        """None of them, unless every line is a good row or the header."""
        bodies = [body.removesuffix(b"\n") + b"\n" for body in bodies]
        counts = np.array([body.count(b"\n") - headed for body in bodies])
        expected = np.arange(1, counts.sum() + 1) + headed * np.arange(1, len(bodies) + 1).repeat(counts)
        readings, open_keys = None, self._interpreter.open_keys
        with suppress(UserError):
            self._reader.restart()
            table = self._reader.read(b"".join(bodies), final=True)
            if counts.all() and np.array_equal(table.numbers, expected):
                readings = self._interpreter.read(table)
        if self._report.withdraw() or readings is None:
            self._interpreter.open_keys = open_keys
            return []
        batch = self._assembled(readings)
        first, *rest = (batch[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()]))
        return [self._reported(first), *rest]

    def messages(
        self,
        payloads: Sequence[bytes],
        keys: Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        times: Sequence[int] | None = None,
    ) -> Batch:
        """Many small messages, with what their source knows of each.

        `keys` and `times` (nanoseconds) serve where the content has none. With `features`, each message is
        one reading of the sensor so named: a bare number, or an object with a value and perhaps a time.
        """
        parts: list[Batch] = []
        if payloads and features is None and (self._doubtful or self._is_doubtful(payloads[0])):
            payloads, keys, times, strays = self._past_strays(payloads, keys, times)
            if strays:
                why = Rejection("unreadable", strays, "a bare number came before the first record")
                parts.append(replace(NO_ROWS, rejections=(why,)))
        spans, attempts = [slice(0, len(payloads))] if payloads else [], _ATTEMPTS
        while spans:
            span = spans.pop()
            known = [None if each is None else each[span] for each in (keys, features, times)]
            try:
                parts.append(self._messages(payloads[span], *known))
            except UserError as error:
                # Halve what was refused, so that one stray message does not take the others with it.
                count, attempts = span.stop - span.start, attempts - 1
                if count > 1 and attempts > 0:
                    spans += [
                        slice(span.start + count // 2, span.stop),
                        slice(span.start, span.start + count // 2),
                    ]
                else:
                    parts.append(replace(NO_ROWS, rejections=(Rejection("unreadable", count, str(error)),)))
        return parts[0] if len(parts) == 1 else Batch.join(parts)

    def _is_doubtful(self, payload: bytes) -> bool:
        is_open = self._format.type == "auto" and not (self._interpreter.settled or self._heading)
        return is_open and _BARE_NUMBER.fullmatch(payload) is not None

    def _past_strays(
        self, payloads: Sequence[bytes], keys: Sequence[str] | None, times: Sequence[int] | None
    ) -> tuple[Sequence[bytes], Any, Any, int]:
        """A bare number is a table of one column, or a stray. It is held until the next messages tell.

        Returns what can be read now, and the number of strays.
        """
        none = [None] * len(payloads)
        held = [(text.encode(), key, time) for text, key, time in self._doubtful]
        messages = [*held, *zip(payloads, keys or none, times or none, strict=True)]
        words = [_ONE_WORD.fullmatch(each[0]) is not None for each in messages[:_BARE_NUMBERS_TO_TRUST]]
        if all(words) and len(words) < _BARE_NUMBERS_TO_TRUST:
            self._doubtful = [(payload.decode(), key, time) for payload, key, time in messages]
            return [], None, None, 0
        self._doubtful, strays = [], 0 if all(words) else words.index(False)
        texts, names, stamps = zip(*messages[strays:], strict=True)
        known = [name or "" for name in names] if any(names) else None
        return texts, known, None if None in stamps else stamps, strays

    def _messages(self, payloads: Sequence[bytes], keys: Any, features: Any, times: Any) -> Batch:
        self._report.unit = "message"
        roles = self._interpreter.roles
        if roles and (features is not None) != bool(roles.value and not roles.tag):
            # The source's settings have changed from records to single readings, or back.
            self._reader, self._interpreter = self._new_reader(), Interpreter(self._fields, self._report)
        with self._on_trial():
            if features is not None:
                payloads = _as_objects(payloads, roles.value if roles and roles.value else "value")
            table = self._reader.read_messages([self._heading + payloads[0], *payloads[1:]])
            own = table.numbers - 1
            envelope = Envelope(
                None if keys is None else _with_nameless(_labels(keys, own)),
                None if features is None else _labels(features, own),
                None if times is None else np.asarray(times, np.int64)[own],
            )
            batch = self._reported(self._rows(table, envelope))
            if self._interpreter.settled:
                self._heading = b""
            elif not (len(table) or batch.rejections) and payloads[-1].strip():
                self._heading = payloads[-1][: limits.RECORD_BYTES] + b"\n"
            return batch

    def state(self) -> dict[str, Any]:
        """All that the decoder remembers, fit for JSON."""
        return {
            "reader": self._reader.state(),
            "interpreter": self._interpreter.state(),
            "assembler": self._assembler.state(),
            "heading": self._heading.hex(),
            "doubtful": self._doubtful,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on, in a new decoder with the same settings, from where `state` was taken."""
        self._reader.restore(state["reader"])
        self._interpreter.restore(state["interpreter"])
        self._assembler.restore(state["assembler"])
        self._heading = bytes.fromhex(state["heading"])
        self._doubtful = list(map(tuple, state.get("doubtful", ())))
        self._report.take()

    def _new_reader(self) -> TextReader:
        return TextReader(self._format, self._fields, text_rule(self._fields), self._report)

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """A refused body is not counted later, and a useless first one does not shape the rest."""
        try:
            yield
        except UserError:
            self._report.take()
            raise
        finally:
            if not self._interpreter.settled and self._reader.has_read:
                self._reader = self._new_reader()

    def _rows(self, table: Table, envelope: Envelope | None = None) -> Batch:
        if not len(table):
            return NO_ROWS
        first = not self._interpreter.settled
        readings = self._interpreter.read(table, envelope)
        if first and is_newest_first(readings):
            self._report.note("The rows are sorted newest first, but live input must come oldest first.")
        self._has_plain_rows = self._interpreter.settled and readings.tags is None and table.elapsed is None
        return self._assembled(readings)

    def _assembled(self, readings: Readings) -> Batch:
        assert self._interpreter.roles
        return self._assembler.rows(self._assembler.in_utc(readings, self._interpreter.roles.time))

    def _reported(self, batch: Batch) -> Batch:
        rejections, notes = self._report.take()
        return replace(batch, rejections=rejections, notes=notes) if rejections or notes else batch


def _opening(body: bytes) -> bytes | None:
    """Empty for JSON Lines, else the line that may be a header. None if the body is to be read alone."""
    if len(body) > _SMALL_BYTES or b"\0" in body:
        return None
    first, _, rest = body.partition(b"\n")
    if first.startswith(b"{"):
        return b"" if first.rstrip().endswith(b"}") else None
    return first if first and b'"' not in rest else None


def _as_objects(payloads: Sequence[bytes], name: str) -> list[bytes]:
    """Bare values in the form of the other messages. As strings, since ON and 1,5 are not JSON."""
    template = b'{%b:"%%b"}' % msgspec.json.encode(name).replace(b"%", b"%%")
    return [
        payload if payload.lstrip().startswith(b"{") else template % payload.translate(None, _UNQUOTABLE)
        for payload in payloads
    ]


def _labels(cells: Sequence[str], rows: Ints) -> Labels:
    return to_keys(pl.Series(cells, dtype=pl.String).gather(rows))


def _with_nameless(keys: Labels) -> Labels:
    """A message without a key is no bad record: it belongs to the stream without a name."""
    if (keys.codes >= 0).all():
        return keys
    return Labels(np.where(keys.codes < 0, len(keys.names), keys.codes), (*keys.names, ""))[:]
