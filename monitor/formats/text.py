"""Text to tables, in whichever format it turns out to be."""

import codecs
import re
from collections.abc import Callable
from typing import Any, Protocol

from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.delimited import DelimitedReader
from bsimon.monitor.formats.influx import InfluxReader, is_influx
from bsimon.monitor.formats.json_records import JsonReader
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.table import NO_TABLE, Table


class Reader(Protocol):
    """One text format. What it has learned of the columns outlasts a restart."""

    def read(self, data: bytes, final: bool) -> Table:
        """The records that this piece of the input completes."""

    def read_messages(self, payloads: list[bytes]) -> Table:
        """Whole messages. The table's numbers count them, from 1."""

    def restart(self) -> None:
        """The input begins anew."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


READERS: dict[str, Callable[[FormatConfig, FieldsConfig, Callable[[str], bool], Report], Reader]] = {
    "csv": DelimitedReader,
    "json": JsonReader,
    "influx": InfluxReader,
}
_FIRST_RECORD = re.compile(rb"(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+([^\r\n]*+)([\r\n]?)")
_JSON = re.compile(rb'\{\s*(?:["}]|$)|\[\s*(?:[{\]]|$)')
_OBJECT = re.compile(rb'\s*\{\s*".*\}\s*')
_OBJECT_END = re.compile(rb'[^"]"\s*:.*\}$')
_ARRAYS = re.compile(rb"\[\s*(?:\[|[-0-9.]+\s*[,\]])")


class TextReader:
    """`as_text` says which columns must not be read as numbers, since 007 is not 7."""

    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._format = format
        self._readers = {name: make(format, fields, as_text, report) for name, make in READERS.items()}
        self.has_read = False
        """Whether any record has been found, good or bad."""
        self.restart()

    def restart(self) -> None:
        self._current: str | None = None
        self._sure = False
        self._head = b""
        self._use_encoding(None)

    def read(self, data: bytes, final: bool) -> Table:
        if self._encoding is None:
            data = self._head + data
            if len(data) < 2 and not final:
                self._head = data
                return NO_TABLE
            self._head = b""
            marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            self._use_encoding(self._format.encoding or ("utf-16" if marked else "utf-8"))
        if self._transcoder:
            data = self._transcoded(self._transcoder, data, final)
        if not self._sure:
            # Anything may be delimited text, so that verdict holds only once it has brought a row.
            self._head += data
            start = self._head.removeprefix(codecs.BOM_UTF8)
            self._sure = len(start) > limits.RECORD_BYTES
            found = self._format_of(start, final or self._sure)
            if found is None:
                return NO_TABLE
            if found != self._current:
                self._current, data = found, start
                self._readers[found].restart()
        assert self._current
        table = self._readers[self._current].read(data, final)
        if len(table) or self._sure or self._current != "csv":
            self._sure, self._head = True, b""
        self.has_read |= len(table) > 0
        return table

    def read_messages(self, payloads: list[bytes]) -> Table:
        if self._format.encoding:
            payloads = [payload.decode(self._format.encoding, "replace").encode() for payload in payloads]
        self.has_read = True
        if self._current is None:
            # One stray message must not settle the format.
            found = {self._format_of(payload, final=True) for payload in payloads[:20]}
            self._current = next(name for name in ("json", "influx", "csv") if name in found)
        return self._readers[self._current].read_messages(payloads)

    def _transcoded(self, transcoder: codecs.IncrementalDecoder, data: bytes, final: bool) -> bytes:
        try:
            return transcoder.decode(data, final).encode(errors="replace")
        except UnicodeError as error:
            raise UserError(f"the input is not {self._encoding}: {error}") from None

    def _use_encoding(self, encoding: str | None) -> None:
        self._encoding = encoding
        foreign = encoding and codecs.lookup(encoding).name != "utf-8"
        self._transcoder = codecs.getincrementaldecoder(encoding)("replace") if encoding and foreign else None

    def _format_of(self, data: bytes, final: bool) -> str | None:
        """None if it is too early to tell."""
        if self._format.type not in (*READERS, "auto"):
            raise UserError(f"{self._format.type} can only be read from a file")
        first = _FIRST_RECORD.match(data)
        assert first
        if not (first[2] or final or re.match(rb"\[\s*\{", first[1])):
            return None
        if self._format.type != "auto":
            return self._format.type
        if _JSON.match(first[1]):
            return "json"
        if _ARRAYS.match(first[1]):
            raise UserError('JSON records must be objects that name their readings, such as {"flow": 1.5}')
        # A program may greet before its first record, and a followed file may be entered within one.
        lines = data[first.start(1) : first.start(1) + 65536].splitlines()[:20]
        if any(map(_OBJECT.fullmatch, lines[-2:])) or _OBJECT_END.search(first[1][-200:]):
            return "json"
        return "influx" if any(b"=" in line and is_influx(line) for line in lines[:3]) else "csv"

    def state(self) -> dict[str, Any]:
        pending, flags = self._transcoder.getstate() if self._transcoder else (b"", 0)
        return {
            "readers": {name: reader.state() for name, reader in self._readers.items()},
            "current": self._current,
            "sure": self._sure,
            "head": self._head.decode("latin-1"),
            "encoding": [self._encoding, pending.hex(), flags],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, own in state["readers"].items():
            self._readers[name].restore(own)
        self._current, self._sure, self._head = (
            state["current"],
            state["sure"],
            state["head"].encode("latin-1"),
        )
        encoding, pending, flags = state["encoding"]
        self._use_encoding(encoding)
        if self._transcoder:
            self._transcoder.setstate((bytes.fromhex(pending), flags))
