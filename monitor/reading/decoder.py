"""Live input to rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from bsimon.monitor.batch import NO_ROWS, Batch, Rejection
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.framing import PRECISION
from bsimon.monitor.formats.lines import total
from bsimon.monitor.formats.readings import RawReadings
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.order import is_newest_first
from bsimon.monitor.inference.series import other_machine
from bsimon.monitor.reading.driver import Driver, packed
from bsimon.monitor.reading.messages import MessageReader
from bsimon.monitor.reading.probation import Probation
from bsimon.monitor.reading.released import upgraded
from bsimon.monitor.reading.text import TextReader

if TYPE_CHECKING:
    from bsimon.monitor.formats.sparkplug import SparkplugReader

_UNQUOTABLE = bytes(range(32)) + b'"\\'
_BRACE = ord("{")
_SMALL_BYTES = 1 << 15
"""Below this, a body costs more to begin than to read."""
_BLOCK_BYTES = 1 << 24
_ONE_WORD = re.compile(rb"\s*[\w.+-]{1,40}\s*").fullmatch
_WORDS_TO_TRUST = 5
_FOR_EVER = 1e9


class Decoder:
    """One monitor's input. It keeps what it has inferred, and is used in one of three ways.

    Bad records become `Batch.rejections`. Input that cannot be understood as a whole raises `UserError`.
    Until some record has been good, nothing that was inferred is binding.
    """

    def __init__(self, format: FormatConfig, fields: FieldsConfig) -> None:
        self._format, self._fields, self._report = format, fields, Report()
        self._reader = TextReader(format, fields, self._report)
        self._messages = MessageReader(format, self._reader, self._report)
        self._sparkplug: SparkplugReader | None = None
        if format.type == "sparkplug":
            from bsimon.monitor.formats import sparkplug  # Its library is an extra.

            self._sparkplug = sparkplug.SparkplugReader(fields.state, self._report)
            # Only changes are sent, so a value stands until the next.
            fields = fields.model_copy(update={"hold": _FOR_EVER if fields.hold is None else fields.hold})
        self._driver = Driver(fields, self._report)
        self._probation = Probation(fields, self._driver)
        self._has_read = False
        self._has_plain_rows = False
        """Whether the last records were each a row, with a meaning that no earlier one bears on."""
        self._doubtful: list[tuple[str, str | None, int | None]] = []
        """The text, key and time of first messages that are single words or numbers."""

    def feed(self, data: bytes) -> Batch:
        """The next piece of a stream, cut anywhere."""
        return self._batch(self._rows(self._reader.read(data, final=False), is_stream=True))

    def finish(self) -> Batch:
        """The end of the stream: a last line without a newline, and rows still being joined."""
        rows = [] if self._sparkplug else self._rows(self._reader.read(b"", final=True), is_stream=True)
        return self._batch([*rows, *self._driver.flush()])

    def restart(self) -> None:
        """The stream begins anew, with or without its header. A half line is dropped."""
        self._reader.restart()

    def document(self, data: bytes) -> Batch:
        """A whole body, in any text format. CSV may leave out a header that an earlier body had."""
        if (
            len(data) > limits.BODY_RECORDS
            and max(total(data, mark) for mark in b"\n\r{[") > limits.BODY_RECORDS
        ):
            raise UserError(f"the body has more than {limits.BODY_RECORDS:,} lines or JSON objects; split it")
        with self._on_trial():
            self._reader.restart()
            starts = range(0, len(data) or 1, _BLOCK_BYTES)
            blocks = (
                self._reader.read(data[at : at + _BLOCK_BYTES], final=at == starts[-1]) for at in starts
            )
            return self._batch(self._rows(chain.from_iterable(blocks), sorts=True))

    def table(self, frame: pl.DataFrame) -> Batch:
        """The next rows, as a table in memory."""
        self._report.unit = "row"
        with self._on_trial():
            return self._batch(self._rows([Table.of(frame)] if len(frame) else [], is_stream=True))

    @property
    def is_settled(self) -> bool:
        """Whether each record is a row, and no later one can move it to another stream."""
        return self._has_plain_rows and (self._probation.is_over or bool(self._fields.key))

    def naming_columns(self, frame: pl.DataFrame) -> tuple[str, ...]:
        """Those that tell streams apart, or that will once a second machine appears."""
        return (*self._driver.interpreter.key_columns(Table.of(frame)), *self._probation.lone)

    def stream_of(self, record: pl.DataFrame) -> str | None:
        """Changes nothing. None for a record without its key, or from such a second machine."""
        if other_machine(table := Table.of(record), self._probation.lone):
            return None
        if (keys := self._driver.interpreter.keys(table)) is None:
            return ""
        return keys.names[keys.codes[0]] if keys.codes[0] >= 0 else None

    def documents(self, bodies: Sequence[bytes]) -> Iterator[Batch | UserError]:
        """What `document` gives or raises for each. Small bodies that are alike are read together."""
        for opening, group in groupby(bodies, _opening):
            alike = list(group)
            may_join = (
                len(alike) > 1
                and self._has_plain_rows
                and self._probation.is_over
                and not self._format.encoding
            )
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
        parts, open_keys = [], self._driver.interpreter.open_keys
        with suppress(UserError):
            self._reader.restart()
            tables = self._reader.read(b"".join(bodies), final=True)
            if counts.all() and len(tables) == 1 and np.array_equal(tables[0].numbers, expected):
                self._probation.check(tables[0], one_writer=False)
                parts = self._readings(tables[0], one_writer=False)
        if self._report.withdraw() or len(parts) != 1 or parts[0].tags:
            self._driver.interpreter.open_keys = open_keys
            return []
        (batch,) = self._driver.rows(self._driver.in_utc(parts[0]))
        first, *rest = (batch[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()]))
        return [self._batch([first]), *rest]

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
        For Sparkplug, `keys` are the topics.
        """
        self._report.unit = "message"
        if self._sparkplug and keys and times:
            tables, ended = self._sparkplug.read(payloads, keys, times)
            batch = self._batch(self._rows(tables))
            return replace(batch, others=(*batch.others, replace(NO_ROWS, ended=ended))) if ended else batch
        if features is not None:
            payloads = _as_objects(payloads, self._fields.value or "value")
        elif self._format.type == "auto" and not (self._has_read or self._fields.state):
            payloads, keys, times = self._past_strays(payloads, keys, times)
        known = (("key", keys, pl.String), ("tag", features, pl.String), ("time", times, pl.Int64))
        source = {name: pl.Series(cells, dtype=dtype) for name, cells, dtype in known if cells is not None}
        batches: list[Batch] = []
        refusals = []
        for table in self._messages.read(payloads, keys, source.get("key")) if payloads else ():
            is_whole = np.array_equal(rows := table.numbers - 1, np.arange(len(payloads)))
            own = source if is_whole else {name: column[rows] for name, column in source.items()}
            try:
                batches += self._rows([replace(table, source=own | table.source)])
            except UserError as error:
                refusals.append(Rejection("unreadable", len(table), str(error)))
        batch = self._batch(batches)
        return replace(batch, rejections=(*batch.rejections, *refusals)) if refusals else batch

    def _past_strays(
        self, payloads: Sequence[bytes], keys: Any, times: Any
    ) -> tuple[Sequence[bytes], Any, Any]:
        """A lone word or number is a table of one column, or a stray. It waits until later ones tell."""
        none = [None] * len(payloads)
        held = [(text.encode(), key, time) for text, key, time in self._doubtful]
        messages = [*held, *zip(payloads, keys or none, times or none, strict=True)]
        words = [_ONE_WORD(each[0]) is not None for each in messages[:_WORDS_TO_TRUST]]
        if all(words) and len(words) < _WORDS_TO_TRUST:
            self._doubtful = [(payload.decode(), key, time) for payload, key, time in messages]
            return [], None, None
        self._doubtful, strays = [], 0 if all(words) else words.index(False)
        if strays:
            self._report.reject("syntax", 1, "a lone word or number came before the first record", strays)
        texts, names, stamps = zip(*messages[strays:], strict=True)
        return (
            texts,
            [name or "" for name in names] if any(names) else None,
            None if None in stamps else stamps,
        )

    def state(self) -> dict[str, Any]:
        """All that the decoder remembers, fit for JSON."""
        return {
            "reader": self._reader.state()
            | {"messages": self._messages.state(), "sparkplug": self._sparkplug and self._sparkplug.state()},
            "driver": self._driver.state(),
            "probation": self._probation.state(),
            "has_read": self._has_read,
            "doubtful": self._doubtful,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on, in a new decoder with the same settings, from where `state` was taken."""
        state = upgraded(state, self.state(), self._format)
        self._reader.restore(state["reader"])
        self._messages.restore(state["reader"]["messages"])
        self._driver.restore(state["driver"])
        self._probation.restore(state["probation"])
        self._has_read, self._doubtful = state["has_read"], list(map(tuple, state["doubtful"]))
        if self._sparkplug and (births := state["reader"].get("sparkplug")):
            self._sparkplug.restore(births)
        self._report.take()

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """A refused body is not counted later, and a useless first one does not shape the rest."""
        rows = self._reader.delimited.rows
        try:
            yield
        except UserError:
            self._report.take()
            raise
        finally:
            if not self._has_read and self._reader.delimited.rows > rows:
                self._reader.delimited = self._reader.new_delimited()

    def _readings(self, table: Table, one_writer: bool) -> list[RawReadings]:
        parts = self._driver.readings(table, one_writer)
        if parts and not self._has_read and is_newest_first(parts[0]):
            self._report.note("The rows are sorted newest first, but live input must come oldest first.")
        self._has_read |= bool(parts)
        self._has_plain_rows = bool(parts) and not parts[0].tags and "elapsed" not in table.source
        return parts

    def _rows(self, tables: Iterable[Table], is_stream: bool = False, sorts: bool = False) -> list[Batch]:
        """With `sorts`, single readings are put in order of time, as exports often go sensor by sensor."""
        batches: list[Batch] = []
        parts: list[RawReadings] = []

        def join() -> None:
            """Put off for as long as may be, so that a body that is refused leaves no row open."""
            for part in map(self._driver.in_utc, parts):
                batches.extend(self._driver.rows(part.by_time() if sorts and part.tags else part))
            parts.clear()

        for table in tables:
            one_writer = is_stream and table.complete
            if not self._probation.is_over:
                join()
            if (earlier := self._probation.check(table, one_writer)) is not None:
                batches.append(earlier)
            parts += self._readings(table, one_writer)
        join()
        return batches

    def _batch(self, batches: list[Batch]) -> Batch:
        first, *others = (batches if len(batches) == 1 else list(packed(batches))) or [NO_ROWS]
        rejections, notes = self._report.take()
        return (
            replace(first, rejections=rejections, notes=notes, others=tuple(others))
            if rejections or notes or others
            else first
        )


def _opening(body: bytes) -> bytes | None:
    """Empty for JSON Lines, else the line that may be a header. None if the body is to be read alone."""
    if len(body) > _SMALL_BYTES or b"\0" in body or body.startswith(PRECISION):
        return None
    first, _, rest = body.partition(b"\n")
    if first.startswith(b"{"):
        return b"" if first.rstrip().endswith(b"}") else None
    return first if first and b'"' not in rest else None


def _as_objects(payloads: Sequence[bytes], name: str) -> list[bytes]:
    """Bare values in the form of the other messages. As strings, since ON and 1,5 are not JSON."""
    template = b'{"%b":"%%b"}' % name.encode().translate(None, _UNQUOTABLE).replace(b"%", b"%%")
    return [
        payload if _BRACE in payload else template % payload.translate(None, _UNQUOTABLE)
        for payload in payloads
    ]
