"""Following a server: history at the first start, then each step as it is complete."""

import asyncio
import time

import msgspec
import polars as pl

from bsimon.monitor.config.spans import SECOND
from bsimon.monitor.sources.base import Delivery, Inlet
from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.sources.prometheus.api import Api, QueryError, connect
from bsimon.monitor.sources.prometheus.history import RangeReader
from bsimon.monitor.sources.prometheus.rows import messages_of
from bsimon.monitor.threads import run_aside


async def poll(source: PrometheusSource, inlet: Inlet) -> None:
    try:
        async with connect(source) as api:
            await PrometheusPoller(source, inlet, api).run()
    except QueryError as error:
        raise ConnectionError(f"{source.server}: {error}") from None


class _Position(msgspec.Struct):
    """It is journalled with the rows, so no step is lost or read twice. Times are seconds since the epoch."""

    key: tuple[str, ...]
    """Other labels make other streams, which need a history of their own."""
    through: int
    """Every step up to this time has been read."""
    began: int
    """The newest step at the first start."""
    streams: list[tuple[str, ...]]
    """Those that had a row then. One that had left before would only raise an alert for its silence."""


class PrometheusPoller:
    def __init__(self, source: PrometheusSource, inlet: Inlet, api: Api) -> None:
        self._source, self._inlet, self._api = source, inlet, api
        self._history = RangeReader(source, api)

    async def run(self) -> None:
        newest, _ = await self._api.newest_step()
        position = self._inlet.position and msgspec.convert(self._inlet.position, _Position)
        if not position or position.key != self._source.key:
            position = await self._first_position(newest)
        elif position.through >= newest:
            self._report("")
        await self._read_to(position.began, position)
        position.streams = []
        while True:
            newest, wait = await self._api.newest_step()
            due = time.monotonic() + wait
            await self._read_to(newest, position)
            await asyncio.sleep(due - time.monotonic())

    async def _first_position(self, newest: int) -> _Position:
        key, history = self._source.key, self._source.history
        assert history
        streams = (await self._history.rows_at(newest)).select(key).rows()
        return _Position(key, max(newest - history.length // SECOND - 1, 0), newest, streams)

    async def _read_to(self, last: int, position: _Position) -> None:
        step, key = self._source.step, position.key
        async for piece in self._history.pieces((position.through // step + 1) * step, last):
            rows, position.through = piece.rows, piece.last
            if position.streams:
                rows = rows.join(
                    pl.DataFrame(position.streams, key, orient="row"), key, "semi", maintain_order="left"
                )
            messages = await run_aside(messages_of, rows) if len(rows) else None
            await self._inlet.deliver(
                Delivery("messages", position=msgspec.to_builtins(position), messages=messages)
            )
            self._report(piece.fault)

    def _report(self, fault: str) -> None:
        source = self._source
        if fault:
            self._inlet.report(False, f"{source.server}: some readings are missing; {fault}")
        else:
            self._inlet.report(True, f"querying {source.server} for a row each {source.step} s")
