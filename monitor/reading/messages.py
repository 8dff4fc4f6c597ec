"""Small messages to tables. Each is read in its own format, and delimited text by its own stream's layout."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.monitor.config.input import FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise
from bsimon.monitor.formats.framing import unframed
from bsimon.monitor.formats.lines import NO_LINES, Lines
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.formats.splitting import join_quoted, without_long
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.layout import continues
from bsimon.monitor.inference.main_table import later_headers
from bsimon.monitor.inference.schemas import keep_newest
from bsimon.monitor.inference.text_format import check_is_text, json_format
from bsimon.monitor.reading.delimited import DelimitedReader
from bsimon.monitor.reading.text import TextReader, splitter_for

_MOST_TRIALS = 8
_INFLUX = re.compile(rb"(?:[^\s\\]++|\\.)++ (?:[^\s=,;\\]++|\\.)++=").match
_PLAINLY_INFLUX = r"^\w[^\s\\]* [^\s=,;\\]+="
_PRESENCE = re.compile(rb"(?i)\s*(?:o(?:n|ff)line|(?:dis)?connected)\s*").fullmatch
"""What devices leave at a broker to say that they are there."""


class MessageReader:
    def __init__(self, format: FormatConfig, text: TextReader, report: Report) -> None:
        self._format, self._text, self._report = format, text, report
        self._readers: dict[TextLayout, DelimitedReader] = {}
        self._streams: dict[str, DelimitedReader] = {}
        self.records: dict[str, None] = {}
        """The streams that have sent JSON or Influx lines. Other text from them is a fault."""

    def read(
        self, payloads: Sequence[bytes], keys: Sequence[str] | None, series: pl.Series | None
    ) -> list[Table]:
        """The tables' numbers count the messages, from 1. `series` is `keys` as a column."""
        if self._format.encoding:
            payloads = [payload.decode(self._format.encoding, "replace").encode() for payload in payloads]
        check_is_text(self._format.type)
        lines = Lines.of_messages(payloads, numbers := np.arange(1, len(payloads) + 1))
        if b"\0" in lines.data or b"\x03" in lines.data:
            bodies = list(map(unframed, payloads))
            cause = "it is framed by a schema registry, but is not JSON; Avro and Protobuf are not read"
            self._report.reject_all(
                "syntax", np.array([own is None for own in bodies]), numbers, lambda _: cause
            )
            lines = Lines.of_messages(payloads := [body or b"" for body in bodies], numbers)
        given, text, tables = self._format.type, NO_LINES, []
        are_lines = len(lines) == len(payloads)
        if given in ("auto", "json") and are_lines and (lines.array[lines.starts] == ord("{")).all():
            tables = self._text.json(lines, series)
        elif given == "influx" or (
            given == "auto" and _INFLUX(payloads[0]) and lines.text().str.contains(_PLAINLY_INFLUX).all()
        ):
            tables = self._text.influx(without_long(lines, self._report))
        elif given == "csv" or (
            given == "auto" and lines.lengths.min() > 16 and not any(mark in lines.data for mark in b"{[=")
        ):
            text = lines
        else:
            formats = np.array(
                list(map(self._format_of, payloads)) if given == "auto" else [given] * len(payloads)
            )
            records = [
                self._json_lines(payloads[at], at + 1) for at in np.flatnonzero(formats == "json").tolist()
            ]
            influx, strays, text = (
                lines.select(formats[lines.numbers - 1] == own) for own in ("influx", "stray", "csv")
            )
            tables = self._text.json(Lines.join(records), series) + self._text.influx(
                without_long(influx, self._report)
            )
            self._reject(strays)
        for table in tables if len(self.records) < limits.STREAMS else ():
            self.records |= dict.fromkeys(
                map(keys.__getitem__, (table.numbers - 1).tolist()) if keys else [""]
            )
        return tables + self._delimited(without_long(text, self._report), series) if len(text) else tables

    def _format_of(self, payload: bytes) -> str:
        if payload.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"["):
            return "json"
        if len(payload) <= 16 and _PRESENCE(payload):
            return "stray"
        return "influx" if _INFLUX(payload) else "csv"

    def _json_lines(self, payload: bytes, number: int) -> Lines:
        payload = payload.removeprefix(b"\xef\xbb\xbf").strip()
        if (format := json_format(payload[:65536])) == "json":
            return Lines.of_messages([payload], np.array([number]))
        lines = splitter_for(format, self._report, number).split(payload, final=True)
        return lines.numbered(np.full(len(lines), number))

    def _delimited(self, lines: Lines, series: pl.Series | None) -> list[Table]:
        codes, keys = (np.zeros(len(lines), np.int64), [""]) if series is None else factorise(series)
        codes = codes if series is None else codes[lines.numbers - 1]
        tables: list[Table] = []
        groups: dict[DelimitedReader, list[int]] = defaultdict(list)
        for code, first in zip(*(own.tolist() for own in np.unique(codes, return_index=True)), strict=True):
            if reader := self._streams.get(keys[code]) or self._inherited(keys[code], lines[first]):
                groups[reader].append(code)
            else:
                tables += self._alone(keys[code], lines.select(codes == code))
        alone: list[int] = []
        for reader, members in groups.items():
            assert reader.layout
            rows = np.isin(codes, members)
            # A header is for its own stream, and for no other that had the same one before.
            if headers := later_headers(lines.select(rows), reader.layout, reader.anchors):
                alone += set(codes[rows][headers].tolist())
                rows &= ~np.isin(codes, alone)
            tables += (own := reader.tables(join_quoted(lines.select(rows), final=True)[0]))
            if not reader.layout.head and 2 * sum(map(len, own)) < rows.sum():
                # A layout without a header that fits nothing came from odd first records.
                read = codes[np.isin(lines.numbers, [number for table in own for number in table.numbers])]
                for code in set(members).difference(read.tolist()):
                    self._streams.pop(keys[code], None)
        for code in alone:
            tables += self._alone(keys[code], lines.select(codes == code))
        return tables

    def _inherited(self, key: str, line: bytes) -> DelimitedReader | None:
        """A new stream takes the latest layout that fits it: a header may have been sent once, for all."""
        first = line.decode(errors="replace").strip()
        if not self._readers and (layout := self._text.delimited.layout):
            self._reader_of(layout)
        for layout in islice(reversed(self._readers), _MOST_TRIALS):
            if (layout.head or key not in self.records) and continues(layout, first, exactly=True):
                return self._streams.setdefault(key, self._readers[layout])
        return None

    def _alone(self, key: str, lines: Lines) -> list[Table]:
        """The messages of one stream, whose layout is inferred from them and from no other's."""
        reader, known = self._text.new_delimited(), self._streams.get(key)
        if known and known.layout:
            reader.adopt(known.layout)
        # Where other streams have records, a lone word or number is a stray.
        has_rivals = bool(self.records) or any(len(layout.names) > 1 for layout in self._readers)
        if not known and (key in self.records or (has_rivals and not re.search(rb"[,;|\t ]", lines.data))):
            self._reject(lines)
            return []
        try:
            tables = reader.read(lines, final=True)
        except UserError as error:
            self._report.reject("syntax", int(lines.numbers[0]), str(error), len(set(lines.numbers.tolist())))
            return []
        if reader.layout:
            keep_newest(self._streams)
            self._streams[key] = self._reader_of(reader.layout)
        return tables

    def _reader_of(self, layout: TextLayout) -> DelimitedReader:
        if layout not in self._readers:
            keep_newest(self._readers, limits.SHAPES)
            self._readers[layout] = self._text.new_delimited()
            self._readers[layout].adopt(layout)
        return self._readers[layout]

    def _reject(self, lines: Lines) -> None:
        self._report.reject_all(
            "syntax", lines.lengths > 0, lines.numbers, lambda at: f"{quote(lines[at])} is no record"
        )

    def state(self) -> dict[str, Any]:
        readers = {id(reader): reader for reader in (*self._readers.values(), *self._streams.values())}
        places = {identity: place for place, identity in enumerate(readers)}
        return {
            "layouts": msgspec.to_builtins([reader.layout for reader in readers.values()]),
            "streams": {key: places[id(reader)] for key, reader in self._streams.items()},
            "records": list(self.records),
        }

    def restore(self, state: dict[str, Any]) -> None:
        readers = list(map(self._reader_of, msgspec.convert(state["layouts"], list[TextLayout])))
        self._streams = {key: readers[place] for key, place in state["streams"].items()}
        self.records = dict.fromkeys(state["records"])
