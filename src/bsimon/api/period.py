"""`--from` and `--until`: the span of time whose rows are taken."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from bsimon.core.timeline import WILD
from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.engine.output import iso_time
from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import read_table

Recordings = Iterable[Iterable[Batch]]


@dataclass(frozen=True)
class Period:
    """Nanoseconds since the epoch. The start is in it, and the end is not. None is no bound."""

    start: int | None = None
    end: int | None = None

    @classmethod
    def parse(cls, start: str | None, end: str | None, fields: FieldsConfig) -> Self:
        """The times are read as those of the input are, under its zone, order of dates and unit."""
        period = cls(_moment("--from", start, fields), _moment("--until", end, fields))
        if period.start is not None and period.end is not None and period.start >= period.end:
            raise UserError(f"--from must be earlier than --until, but the span is {period}")
        return period

    def __str__(self) -> str:
        bounds = {"from": self.start, "until": self.end}
        return " ".join(f"{word} {iso_time(time)}" for word, time in bounds.items() if time is not None)

    def select(self, recordings: Recordings) -> Iterator[Iterator[Batch]]:
        """The rows in the span. Raises UserError, at the end, if there were none."""
        seen: list[int] = []
        kept = 0

        def within(batches: Iterable[Batch]) -> Iterator[Batch]:
            nonlocal kept
            for batch in batches:
                if len(batch) and self != Period():
                    if batch.times is None:
                        raise UserError(
                            "--from and --until need rows with times, and no time column was found; "
                            "name one with --time (fields.time)"
                        )
                    reach = (*seen, int(batch.times.min()), int(batch.times.max()))
                    seen[:] = min(reach), max(reach)
                    self._check_dated(seen[0])
                    batch = self._cut(batch)
                    kept += len(batch)
                yield batch

        yield from map(within, recordings)
        if seen and not kept:
            raise UserError(f"no row lies in the span {self}; the input runs {Period(*seen)}")

    def _cut(self, batch: Batch) -> Batch:
        assert batch.times is not None
        inside = np.ones(len(batch), np.bool_)
        if self.start is not None:
            inside &= batch.times >= self.start
        if self.end is not None:
            inside &= batch.times < self.end
        if inside.all():
            return batch
        rows = batch[inside] if inside.any() else NO_ROWS
        return replace(rows, rejections=batch.rejections, notes=batch.notes, offsets=batch.offsets)

    def _check_dated(self, earliest: int) -> None:
        """`08:00` and `2024` read as times in 1970, which suits only rows that count from zero too."""
        for flag, bound in (("--from", self.start), ("--until", self.end)):
            if bound is not None and 0 <= bound < WILD / 100 and earliest >= WILD:
                raise UserError(f"{flag}: the rows have dates, so give one, such as 2024-03-01 08:00")


def _moment(flag: str, text: str | None, fields: FieldsConfig) -> int | None:
    if text is None:
        return None
    written = re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", text.strip())

    def read(order: str) -> int | None:
        settings = fields.model_dump(include={"timezone", "time_unit"}) | {"date_order": order}
        table = pl.DataFrame({"time": [written], "reading": [0.0]})
        try:
            times = next(read_table(table, FieldsConfig(time="time", **settings))).times
        except UserError:
            return None
        return None if times is None else int(times[0])

    if (moment := read(fields.date_order)) is not None:
        return moment
    if fields.date_order == "auto" and read("dmy") is not None:
        raise UserError(
            f"{flag}: {text!r} may have the day or the month first; write the year first, as in 2024-03-01"
        )
    raise UserError(f"{flag}: {text[:60]!r} is not a time; give one such as 2024-03-01 or '2024-03-01 08:00'")
