"""Reading a span of time, in pieces that the server and the memory can take."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.sources.prometheus.api import Api, QueryError, Refused, Unusable
from bsimon.monitor.sources.prometheus.rows import Column, column_of, rows_of
from bsimon.monitor.threads import run_aside

MOST_STEPS = 11_000
"""Prometheus refuses a query for more."""
PIECE_READINGS = 400_000
_GROWTH = 4


@dataclass(frozen=True)
class Piece:
    rows: pl.DataFrame
    last: int
    """The last step that was asked for."""
    fault: str
    """Why some readings are missing."""


class RangeReader:
    """Times are seconds since the epoch, and multiples of the step. Its methods raise QueryError."""

    def __init__(self, source: PrometheusSource, api: Api) -> None:
        self._source, self._api = source, api
        self._most_steps = MOST_STEPS

    async def pieces(self, first: int, last: int) -> AsyncIterator[Piece]:
        """They start at one step, so that a wrong query fails at once, and grow while the server answers."""
        step, steps = self._source.step, 1
        while first <= last:
            steps = min(steps, self._most_steps, (last - first) // step + 1)
            try:
                piece = await self._piece(first, first + (steps - 1) * step, last)
            except Refused as refusal:
                if steps == 1:
                    raise
                steps //= 2
                if not isinstance(refusal, Unusable):
                    self._most_steps = steps
                continue
            yield piece
            readings = max(len(piece.rows) * len(self._source.queries), 1)
            first, steps = piece.last + step, min(_GROWTH * steps, max(steps * PIECE_READINGS // readings, 1))

    async def rows_at(self, time: int) -> pl.DataFrame:
        """Of one step, at which a query that gives nothing is taken for a mistake."""
        for name, query in self._source.queries.items():
            with _naming(name):
                if not any(each.lines() for each in await self._api.series(query, time, time)):
                    raise QueryError("it gives no series of numbers; mend it, or leave it out")
        return (await self._piece(time, time, time)).rows

    async def _piece(self, first: int, last: int, end: int) -> Piece:
        columns = {}
        for name in self._source.queries:
            try:
                columns[name] = await self._column(name, first, last)
            except Unusable as error:
                if first < last or last == end:
                    raise
                # If the query works at the end, the fault lay in the series of that time, and has passed.
                later = await self._column(name, end, end)
                columns[name] = Column(later.table.clear(), str(error))
        rows = await run_aside(lambda: rows_of(columns, self._source.key))
        return Piece(rows, last, next(filter(None, (column.fault for column in columns.values())), ""))

    async def _column(self, name: str, first: int, last: int) -> Column:
        with _naming(name):
            series = await self._api.series(self._source.queries[name], first, last)
            column = await run_aside(lambda: column_of(series, self._source.key, first, last))
        return Column(column.table, column.fault and f"the query {name!r}: {column.fault}")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        raise type(error)(f"the query {name!r}: {error}") from None
