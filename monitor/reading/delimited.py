"""Lines of delimited text to tables, under the header that is in force."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.delimited import counted, read_delimited, read_plain
from bsimon.monitor.formats.lines import NO_LINES, Lines
from bsimon.monitor.formats.names import listed
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.formats.splitting import join_quoted
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.layout import MOST_WAITING, PATIENCE, continues, infer_layout, of_header
from bsimon.monitor.inference.main_table import anchors_of, later_headers, with_short_preface
from bsimon.monitor.inference.sections import Sections
from bsimon.monitor.inference.summary import summary_lines
from bsimon.monitor.inference.sysstat import as_plain_table
from bsimon.monitor.inference.widening import RECALLED, widened

_LASTING = 50
"""After so many small blocks, it pays to compile the reader of plain rows: Polars is slow to start."""


class DelimitedReader:
    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._format, self._fields, self._as_text, self._report = format, fields, as_text, report
        self.layout: TextLayout | None = None
        self.anchors: list[str] = []
        self._types: dict[str, pl.DataType] = {}
        self._known: dict[bytes, tuple[TextLayout, dict[str, pl.DataType]]] = {}
        """By their headers, since senders with different ones may take turns."""
        self.rows = 0
        self._blocks = 0
        """Since the last that was found not to be plain."""
        self._recent: list[bytes] = []
        self.restart()

    def restart(self) -> None:
        self._open_cell = self._head = NO_LINES
        self._at_head = True

    def read(self, lines: Lines, final: bool, sections: Sections | None = None) -> list[Table]:
        lines, self._open_cell = join_quoted(Lines.join([self._open_cell, lines]), final)
        lines = whole = as_plain_table(Lines.join([self._head, lines]), self.layout)
        if self._at_head:
            lines = self._past_head(whole, final)
        if sections and self.layout and (titles := sections.find(whole, self.layout)):
            lines = lines.select(~np.isin(lines.numbers, titles))
        if not (self.layout and len(lines)):
            return []
        if (
            final
            and not self.layout.labels_only
            and (summary := summary_lines(lines, self.layout, self.rows))
        ):
            self._report.note(
                f"Left out the figures under the table, from {quote(lines[summary[0]])} on.", "summary"
            )
            lines = lines.select(~np.isin(np.arange(len(lines)), summary))
            if not len(lines):
                return []
        if len(headers := later_headers(lines, self.layout, self.anchors)) > limits.SHAPES:
            raise UserError(f"the header changes more than {limits.SHAPES:,} times")
        if headers and self.layout.head:  # The first one may come back too.
            headers = sorted(
                {*headers, *np.flatnonzero(lines.starting(self.layout.head[0].encode())).tolist()}
            )
        tables = self.tables(lines.between(0, headers[0]) if headers else lines, may_widen=True)
        for start, stop in pairwise([*headers, len(lines)]):
            part = lines.between(start, stop)
            if not self._recalls(part[0]):
                found = infer_layout(part, self._format.model_copy(update={"skip": 0}), self._fields)
                alone = of_header(
                    part[0].decode(errors="replace").lstrip("\ufeff"), self._format, self.layout
                )
                self.adopt(found.layout if found and found.layout.head else alone or self.layout)
                self._report.note(
                    f"From line {part.numbers[0]} on, the header is {quote(part[0], 200)}.", "header"
                )
            tables += self.tables(part.between(1, len(part)), may_widen=True)
        return tables

    def tables(self, lines: Lines, may_widen: bool = False) -> list[Table]:
        """Of rows that are known to have the present layout."""
        assert self.layout
        if not len(lines):
            return []
        self._blocks, table = self._blocks + 1, None
        if lines.is_large or self._blocks > _LASTING:
            table = read_plain(lines, self.layout, self._types)
            self._blocks = self._blocks if table else 0
        if table is None:
            rows = counted(lines, self.layout, self._report)
            if may_widen and (wider := widened(self.layout, self._recent, rows)):
                added = listed(wider.names[len(self.layout.names) :])
                self._report.note(f"The rows have gained cells at their end, which are called {added}.")
                self.adopt(wider)
            lines, table = rows.lines, read_delimited(rows, self.layout, self._types, self._report)
        if may_widen and len(lines):
            tail = lines.data[lines.starts[-RECALLED:][0] : -1]
            self._recent = [*self._recent, *tail.split(b"\n")][-RECALLED:]
        if table and self.layout.interval:
            elapsed = np.arange(self.rows, self.rows + len(table)) * round(self.layout.interval * 1e9)
            table = replace(table, source={"elapsed": pl.Series(elapsed)})
        self.rows += len(table or ())
        return [table] if table else []

    def _past_head(self, lines: Lines, final: bool) -> Lines:
        """Settle the layout, and return the lines from the first row on; none while it is unsettled."""
        self._head, known = NO_LINES, self.layout
        if (
            not len(lines)
            or self._recalls(lines[0])
            or (known and continues(known, lines[0].decode(errors="replace")))
        ):
            self._at_head = not len(lines)
            return lines
        lines = lines if self._format.skip else with_short_preface(lines)
        found = infer_layout(lines, self._format, self._fields)
        enough = final or len(lines) > MOST_WAITING or len(lines.data) > limits.RECORD_BYTES
        if found and known and not _replaces(found.layout, known):  # Not another header, so a bad row.
            self._at_head = False
            return lines
        if found and (enough or len(lines) - found.skip >= found.patience):
            self.adopt(found.layout)
            return lines.between(found.skip, len(lines))
        if not (enough or (known and len(lines) >= PATIENCE)):
            self._head = lines
            return NO_LINES
        rowless = [
            line
            for line in map(lines.__getitem__, range(min(len(lines), 200)))
            if line.strip() and line[:1] != b"#"
        ]
        # A body may bring the header alone, for those that follow.
        alone = (
            of_header(rowless[0].decode(errors="replace"), self._format, None) if len(rowless) == 1 else None
        )
        if alone and (not known or _replaces(alone, known)):
            self.adopt(alone)
        elif known:
            self._at_head = False
            return lines
        elif rowless or not final:
            raise UserError(
                f"found no table in text that begins {quote(rowless[0] if rowless else '')}; "
                f"{setting('format.type')} and {setting('format.separator')} say what the input is"
            )
        return NO_LINES

    def has_seen(self, header: bytes) -> bool:
        return header.removesuffix(b"\r") in self._known

    def _recalls(self, header: bytes) -> bool:
        if (known := self._known.get(header)) and known[0] is not self.layout:
            self.layout, self._types, self.anchors = *known, anchors_of(known[0])
        return known is not None

    def adopt(self, layout: TextLayout) -> None:
        self.layout, self.anchors, self._at_head = layout, anchors_of(layout), False
        self._types = {
            name: pl.String() if text or self._as_text(name) or self._as_text(str(position)) else pl.Float64()
            for position, (name, text) in enumerate(zip(layout.names, layout.text, strict=True), 1)
        }
        if layout.head and len(self._known) < limits.SHAPES:
            self._known[layout.head[0].encode()] = layout, self._types
        elif layout.names[0] == "1":
            self._report.note("There is no header: columns are called 1, 2, 3 and so on.")

    def state(self) -> dict[str, Any]:
        waiting = {"open_cell": self._open_cell.state(), "head": self._head.state(), "at_head": self._at_head}
        return {
            "layout": msgspec.to_builtins(self.layout),
            "rows": self.rows,
            "recent": [line.decode() for line in self._recent],
        } | waiting

    def restore(self, state: dict[str, Any]) -> None:
        if state["layout"]:
            self.adopt(msgspec.convert(state["layout"], TextLayout))
        self.rows, self._at_head = state["rows"], state["at_head"]
        self._recent = [line.encode() for line in state.get("recent", ())]
        self._open_cell, self._head = Lines.restored(state["open_cell"]), Lines.restored(state["head"])


def _replaces(layout: TextLayout, known: TextLayout) -> bool:
    """Whether this is surely a header, and no bad row above good ones."""
    is_akin = not set(layout.names).isdisjoint(known.names) or any(map(hints.names_time, layout.names))
    return bool(layout.head) and (
        is_akin or not known.head or (not any(layout.text) and layout.usual != known.usual)
    )
