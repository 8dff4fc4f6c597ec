"""Text to tables, in whichever format it turns out to be."""

import codecs
import json
from collections.abc import Callable
from typing import Any

from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.framing import PRECISION
from bsimon.monitor.formats.json_records import JsonReader
from bsimon.monitor.formats.json_spread import ObjectSplitter, PackSplitter
from bsimon.monitor.formats.lines import NO_LINES, Lines
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.splitting import LineSplitter, Splitter, without_undecodable
from bsimon.monitor.formats.stamps import UNITS
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.measurements import Measurements
from bsimon.monitor.inference.nesting import Nesting
from bsimon.monitor.inference.sections import Sections
from bsimon.monitor.inference.text_format import TextFormat, infer_format
from bsimon.monitor.reading.delimited import DelimitedReader

_PATIENCE = 200


def splitter_for(format: TextFormat, report: Report, number: int = 1) -> Splitter:
    kind = {"objects": ObjectSplitter, "packs": PackSplitter}.get(format, LineSplitter)
    return kind(report, number, json=format not in ("csv", "influx"))


class TextReader:
    """`as_text` says which columns must not be read as numbers, since 007 is not 7."""

    def __init__(
        self,
        format: FormatConfig,
        fields: FieldsConfig,
        report: Report,
        as_text: Callable[[str], bool] | None = None,
    ) -> None:
        self.format, self.fields, self.report = format, fields, report
        self.sections: Sections | None = None
        """Of a file. Live input cannot wait for its second title."""
        self._as_text = as_text or hints.text_rule(fields)
        self._most = limits.READINGS if fields.features is None and not fields.ignore else limits.COLUMNS
        self.nesting = Nesting(format.records, hints.label_columns(fields), report)
        decimal = "." if format.decimal == "auto" else format.decimal
        self._measurements = Measurements(joins=not fields.state and fields.tag != NO_COLUMN)
        self._key = tuple(name.strip() for name in fields.key.split(",")) if fields.key else ()
        self.json = JsonReader(
            self._as_text, self.nesting.records_in, self._key, decimal, self._most, report
        ).read
        self.delimited = self.new_delimited()
        self.restart()

    def new_delimited(self) -> DelimitedReader:
        return DelimitedReader(self.format, self.fields, self._as_text, self.report)

    def trial(self) -> "TextReader":
        """For a later part of the same input. It leaves no trace."""
        trial = TextReader(self.format, self.fields, Report(), self._as_text)
        if self.delimited.layout:
            trial.delimited.adopt(self.delimited.layout)
        return trial

    def expect_sheet(self) -> None:
        """The input is a workbook's sheet, as `sheet_as_csv` writes it."""
        self.format = self.format.model_copy(update={"type": "csv", "separator": "\t", "encoding": "utf-8"})
        self.delimited = self.new_delimited()

    def restart(self) -> None:
        """The input begins anew. The header of delimited text stays in force."""
        self._current: TextFormat | None = None
        self._splitter: Splitter = LineSplitter(self.report)
        self._sure, self._head, self._waiting = False, b"", NO_LINES
        self._precision: str | None = None
        self._use_encoding(None)

    def read(self, data: bytes, final: bool) -> list[Table]:
        """The records that this piece of the input completes."""
        if self._encoding is None and data.startswith(PRECISION):
            unit, _, data = data.removeprefix(PRECISION).partition(b"\n")
            self._precision = unit.decode() if unit.decode("latin-1") in UNITS else None
            self._current, self._sure = "influx", True
        if self._encoding is None:
            data, self._head = self._head + data, b""
            if len(data) < 4 and not final and not data.endswith(b"\n"):
                self._head = data
                return []
            self._use_encoding(self.format.encoding or json.detect_encoding(data))
        if self._transcoder:
            try:
                data = self._transcoder.decode(data, final).encode(errors="replace")
            except UnicodeError as error:
                raise UserError(f"the input is not {self._encoding}: {error}") from None
        if not self._sure:
            # Anything may be delimited text, so that verdict holds only once it has brought a row.
            self._head += data
            start = self._head.removeprefix(codecs.BOM_UTF8)
            self._sure = len(start) > limits.RECORD_BYTES
            given = "csv" if self.delimited.has_seen(start[: start.find(b"\n")]) else self.format.type
            if (found := infer_format(start, given, final or self._sure)) is None:
                return []
            if found != self._current:
                self._current, self._splitter, data = found, splitter_for(found, self.report), start
                self.delimited.restart()
        lines = self._splitter.split(data, final)
        if self._current == "csv":
            tables = self.delimited.read(lines, final, self.sections)
        else:
            tables = (
                self.influx(self._in_turn(lines, final)) if self._current == "influx" else self.json(lines)
            )
        if tables or self._sure or self._current != "csv":
            self._sure, self._head = True, b""
        return tables

    def _in_turn(self, lines: Lines, final: bool) -> Lines:
        """Influx lines wait until a series has come again: by then every measurement has had its turn."""
        lines, self._waiting = Lines.join([self._waiting, lines]), NO_LINES
        if not (self._measurements.first or final or len(lines) >= _PATIENCE):
            series = [lines[index].partition(b" ")[0] for index in range(len(lines))]
            if len(set(series)) == len(series):
                lines, self._waiting = NO_LINES, lines
        return lines

    def influx(self, lines: Lines) -> list[Table]:
        from bsimon.monitor.formats.influx import InfluxReader  # Compiled, and other formats do without it.

        naming, keeps_text = self._measurements.name, self.fields.state is not None
        reader = InfluxReader(naming, self._key, self._as_text, keeps_text, self._most, self.report)
        lines = without_undecodable(lines, self.report)
        return list(reader.read(lines, self._precision)) if len(lines) else []

    def _use_encoding(self, encoding: str | None) -> None:
        self._encoding = encoding
        foreign = encoding and not codecs.lookup(encoding).name.startswith("utf-8")
        self._transcoder = codecs.getincrementaldecoder(encoding)("replace") if encoding and foreign else None

    def state(self) -> dict[str, Any]:
        pending, flags = self._transcoder.getstate() if self._transcoder else (b"", 0)
        return {
            "delimited": self.delimited.state(),
            "measurements": self._measurements.state(),
            "current": self._current,
            "splitter": self._splitter.state(),
            "waiting": self._waiting.state(),
            "precision": self._precision,
            "sure": self._sure,
            "head": self._head.decode("latin-1"),
            "encoding": [self._encoding, pending.hex(), flags],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.delimited.restore(state["delimited"])
        self._measurements.restore(state["measurements"])
        self._current, self._sure, self._head = (
            state["current"],
            state["sure"],
            state["head"].encode("latin-1"),
        )
        self._splitter, self._waiting = (
            splitter_for(self._current or "csv", self.report),
            Lines.restored(state["waiting"]),
        )
        self._splitter.restore(state["splitter"])
        self._precision = state.get("precision")
        encoding, pending, flags = state["encoding"]
        self._use_encoding(encoding)
        if self._transcoder:
            self._transcoder.setstate((bytes.fromhex(pending), flags))
