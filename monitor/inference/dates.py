"""Finds the pattern of each shape of stamp in a column, and each stream's order of day and month."""

import re

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_TIME, Labels, groups_of
from bsimon.monitor.config.input import DateOrder
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.stamps import Stamps, from_numbers, from_text, from_typed
from bsimon.monitor.inference.schemas import keep_newest
from bsimon.monitor.inference.spellings import LONGEST, is_unordered, pattern_of

_SHAPE = r"[1-9]"
_OFFSET = r":[0-9.,]+ ?[A-Z]*([-+][0-9:]+)"
_PLAIN = re.compile(r"\s*[-+]?[0-9]+(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]+)?\s*")


class Dates:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.orders: dict[str, DateOrder] = {}
        self.common: DateOrder | None = None
        """The order for streams that have shown none, where one program wrote them all."""

    def read(
        self, column: pl.Series, schema: Schema, streams: Labels, one_writer: bool
    ) -> tuple[Stamps, Ints]:
        """The stamps, and the rows that have none because their stream's order is still unknown."""
        none = np.zeros(0, np.int64)
        if column.dtype.is_temporal() and column.dtype != pl.Time:
            return from_typed(column), none
        text = column if column.dtype == pl.String else column.cast(pl.String)
        if schema.is_doubtful:
            return Stamps.of(np.full(len(text), NO_TIME)), np.arange(len(text))
        if schema.time_format:
            return from_text(text.str.strip_chars(), schema.time_format), none
        order = (
            schema.date_order
            if schema.date_order != "auto"
            else self.common or next(iter(self.orders.values()), "dmy")
        )
        stamps, unordered = _tried(text, schema, order)
        names = [name[: limits.KEY_CHARACTERS] for name in streams.names] if unordered else []
        if schema.date_order != "auto" or all(self.orders.get(name) == order for name in names):
            return stamps, none
        other = _tried(text, schema, "mdy" if order == "dmy" else "dmy")[0]
        dmy, mdy = (stamps, other) if order == "dmy" else (other, stamps)
        proofs = (dmy.times != NO_TIME).astype(np.int64) - (mdy.times != NO_TIME)
        leads = np.bincount(streams.codes + 1, proofs, len(names) + 1)[1:].tolist()
        if one_writer and not self.common and proofs.sum():
            self.common = "dmy" if proofs.sum() > 0 else "mdy"
        # By custom, a date with points has the day first.
        dotted = np.bincount(
            streams.codes + 1, text.str.contains(r"^\W*\d+\.").fill_null(False), len(names) + 1
        )[1:]
        for name, lead, has_points in zip(names, leads, dotted.tolist(), strict=True):
            shown: DateOrder | None = ("dmy" if lead > 0 else "mdy") if lead else self.common
            if name not in self.orders and (shown := shown or ("dmy" if has_points else None)):
                self.orders[name], first = shown, "day" if shown == "dmy" else "month"
                advice = f"{setting('fields.date_order')} changes that"
                self._report.note(
                    f"Dates in {quote(schema.time[0])} are read with the {first} first; {advice}."
                )
        own = np.array([*(self.orders.get(name, "") for name in names), ""])[streams.codes]
        keep_newest(self.orders)
        times = np.where(own == "mdy", mdy.times, dmy.times)
        times[doubtful := np.flatnonzero((own == "") & (dmy.times != mdy.times))] = NO_TIME
        return Stamps(times, np.where(own == "mdy", mdy.clocks, dmy.clocks)), doubtful


def _tried(text: pl.Series, schema: Schema, order: DateOrder) -> tuple[Stamps, bool]:
    """All cells by the pattern of the first, and those that do not fit it by the patterns of their shapes.

    Also says whether any of them might have the day or the month first.
    """
    first, *others = (text[at] or "" for at in (0, len(text) // 3, len(text) // 2, -1))
    if any(len(cell) != len(first) for cell in others) and (pattern := pattern_of(first, order)):
        # Many programs leave off the zeros at the end of a fraction.
        stamps = from_text(text, re.sub(r"%S(\.%\df)?(?![,:%])", "%S%.f", pattern))
    else:
        stamps = _by_example(text, first, schema, order)
    examples = [first]
    if len(rest := np.flatnonzero(stamps.times == NO_TIME)):
        unread = text[rest].fill_null("").str.head(LONGEST + 1)
        codes = factorise(unread.str.replace_all(_SHAPE, "0") + unread.str.extract(_OFFSET).fill_null(""))[0]
        for rows in sorted(groups_of(codes), key=len, reverse=True)[: limits.SHAPES]:
            examples.append(unread[int(rows[0])])
            stamps.times[rest[rows]], stamps.clocks[rest[rows]] = _by_example(
                unread[rows], examples[-1], schema, order
            )
    return stamps, any(map(is_unordered, examples))


def _by_example(text: pl.Series, cell: str, schema: Schema, order: DateOrder) -> Stamps:
    # 20240131235959 would be an epoch in no unit, and 20240131 is a date where days are expected.
    compact = {(14, None): "%Y%m%d%H%M%S", (8, "d"): "%Y%m%d"}.get((len(cell), schema.time_unit))
    if pattern := compact if compact and cell.isdigit() else pattern_of(cell, order):
        return from_text(text, pattern)
    if _PLAIN.fullmatch(cell):
        return from_numbers(text, schema.time_unit)
    if cell.startswith("/Date("):  # As .NET writes JSON.
        return from_numbers(text.str.extract(r"^/Date\((-?[0-9]+)"), "ms")
    return Stamps.of(np.full(len(text), NO_TIME))
