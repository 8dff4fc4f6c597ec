"""The demo's source: a few simulated pumps, of which one falls ill and recovers, again and again."""

import asyncio
import time
from collections.abc import Iterator
from itertools import count
from typing import Literal

from bsimon.monitor.sources.base import Delivery, Inlet, Source

PUMPS = ("pump-1", "pump-2", "pump-3", "pump-4")
AILING_PUMP = "pump-3"
ROWS_PER_SECOND = 50
BLOCK_ROWS = 25
HISTORY_ROWS = 5_000
"""Delivered at once, to be the baseline."""
FAULT_AFTER_SECONDS = 15
FAULT_LASTS_SECONDS = 50
FAULT_EVERY_SECONDS = 150
_FAULTS = 600


class SimulatedSource(Source):
    """Only `bsimon demo` uses it, so a config cannot name it."""

    type: Literal["simulated"] = "simulated"

    async def read(self, inlet: Inlet) -> None:
        inlet.report(True, f"simulating {len(PUMPS)} pumps")
        due = time.monotonic()
        bodies = plant_bodies(time.time())
        while True:
            await (await inlet.deliver(Delivery("document", await asyncio.to_thread(next, bodies))))
            # After a slow first compilation, catch up, but never so far as to skip the fault.
            due = max(due + BLOCK_ROWS / ROWS_PER_SECOND, time.monotonic() - FAULT_AFTER_SECONDS)
            await asyncio.sleep(due - time.monotonic())


def plant_bodies(now: float) -> Iterator[bytes]:
    """CSV without end: the history up to `now`, and then `BLOCK_ROWS` of each pump at a time."""
    import numpy as np
    import polars as pl

    from bsimon.core.simulation import Fault, Plant

    def row_at(seconds: int) -> int:
        return HISTORY_ROWS + seconds * ROWS_PER_SECOND

    vibration = Plant().names.index("vibration")
    starts = (FAULT_AFTER_SECONDS + turn * FAULT_EVERY_SECONDS for turn in range(_FAULTS))
    faults = tuple(
        Fault("volume", row_at(start), row_at(start + FAULT_LASTS_SECONDS), size=2.5, feature=vibration)
        for start in starts
    )
    plants = [
        Plant(
            features=6, regimes=3, dwell=25, memory=0.5, machine=number, faults=faults * (pump == AILING_PUMP)
        )
        for number, pump in enumerate(PUMPS)
    ]
    streams = [plant.blocks(BLOCK_ROWS) for plant in plants]

    def table(first: int, rows: int) -> bytes:
        stamps = round(now * 1000) + (np.arange(first, first + rows) - HISTORY_ROWS) * 1000 // ROWS_PER_SECOND
        frames = []
        for pump, plant, stream in zip(PUMPS, plants, streams, strict=True):
            values = np.concatenate([next(stream).values for _ in range(rows // BLOCK_ROWS)])
            frame = pl.DataFrame(values, schema=plant.names, orient="row")
            frames.append(frame.with_columns(time=pl.Series(stamps), pump=pl.lit(pump)))
        return pl.concat(frames).write_csv().encode()

    yield table(0, HISTORY_ROWS)
    for first in count(HISTORY_ROWS, BLOCK_ROWS):
        yield table(first, BLOCK_ROWS)
