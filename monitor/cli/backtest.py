"""The history that a monitor's Prometheus holds, as the input of `replay` and `learn`."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace

from bsimon.api.period import Period
from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.config.spans import SECOND
from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.sources.prometheus.api import QueryError, connect
from bsimon.monitor.sources.prometheus.history import Piece, RangeReader
from bsimon.monitor.sources.prometheus.rows import messages_of


def read_history(config: ScoringConfig, period: Period) -> Iterator[Batch]:
    """The rows that the daemon would have read, decoded as it decodes them."""
    assert isinstance(config, MonitorConfig)
    source = config.source
    assert isinstance(source, PrometheusSource)
    decoder, pieces, is_empty = Decoder(config.format, config.fields_to_read), _pieces(source, period), True

    async def next_piece() -> Piece | None:
        return await anext(pieces, None)

    with asyncio.Runner() as runner:
        try:
            while piece := runner.run(next_piece()):
                if piece.fault:
                    yield replace(NO_ROWS, notes=(f"some readings are missing; {piece.fault}",))
                if len(piece.rows):
                    is_empty = False
                    yield decoder.messages(messages_of(piece.rows).payloads)
        except QueryError as error:
            raise UserError(f"{source.server}: {error}") from None
    if is_empty:
        raise UserError(f"{source.server}: the queries give no readings in the span {period}")


async def _pieces(source: PrometheusSource, period: Period) -> AsyncGenerator[Piece]:
    def step_from(nanoseconds: int) -> int:
        return -(-nanoseconds // (source.step * SECOND)) * source.step

    assert period.start is not None
    async with connect(source) as api:
        last, _ = await api.newest_step()
        if period.end is not None:
            last = min(last, step_from(period.end) - source.step)
        async for piece in RangeReader(source, api).pieces(step_from(period.start), last):
            yield piece
