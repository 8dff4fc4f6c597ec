"""Computes the measures that need rows, such as ECP, stream by stream, in a small share of the time."""

import asyncio
import heapq
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.ratelimit import RateLimiter
from bsimon.monitor.runtime.status import Measures
from bsimon.monitor.runtime.supervisor import Supervisor
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

SHARE = 0.05
"""Of the time that measuring may take. That is wall-clock time, so a busy machine measures less."""
BURST_SECONDS = 20.0
LONGEST_REST_SECONDS = 40.0
REFRESH_SECONDS = 5.0
LOOK_SECONDS = 0.5
MOST_PER_LOOK = 25


@dataclass
class _Schedule:
    """Of one monitor, under one config."""

    config: object
    measures: dict[str, Measures] = field(default_factory=dict)
    visits: dict[str, tuple[float, int]] = field(default_factory=dict)
    """When each stream had its last turn, and how many rows it had then."""
    settled: int | None = None
    """The monitor's count of rows when every stream was last found measured, to skip needless searches."""
    scored: int = 0

    def due(self, snapshot: Snapshot, now: float) -> list[tuple[float, str, int]]:
        """Last turn, key and rows of those that have waited longest. Forgets streams that have no scores."""
        scored = int(snapshot.scored.sum())
        if (snapshot.accepted, scored) == (self.settled, self.scored):
            return []
        keys = compress(snapshot.keys, snapshot.scored.tolist())
        rows = dict(zip(keys, snapshot.rows[snapshot.scored].tolist(), strict=True))
        for key in self.visits.keys() - rows.keys():
            del self.visits[key]
            self.measures.pop(key, None)
        never = (-float("inf"), -1)
        moved = [
            (last[0], key, n) for key, n in rows.items() if (last := self.visits.get(key, never))[1] != n
        ]
        self.settled, self.scored = None if moved else snapshot.accepted, scored
        return [each for each in heapq.nsmallest(MOST_PER_LOOK, moved) if each[0] <= now - REFRESH_SECONDS]


class Sampler:
    def __init__(self, monitors: Mapping[str, Supervisor]) -> None:
        """`monitors` may change."""
        self._monitors = monitors
        self._schedules: dict[str, _Schedule] = {}
        self._limiter = RateLimiter(BURST_SECONDS)
        self._is_warm = self._has_failed = False

    def measures(self, monitor: str) -> dict[str, Measures]:
        return dict(self._schedules[monitor].measures) if monitor in self._schedules else {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            for _, monitor, key, rows in self._look():
                await self._limiter.wait()
                began, schedule = time.monotonic(), self._schedules[monitor]
                schedule.visits[key] = began, rows
                if measures := await self._measure(monitor, key):
                    schedule.measures[key] = measures
                else:
                    schedule.measures.pop(key, None)
                # The first turn imports and compiles, which says nothing of what later ones cost.
                if self._is_warm:
                    self._limiter.spend(min((time.monotonic() - began) / SHARE, LONGEST_REST_SECONDS))
                self._is_warm = True

    def _look(self) -> list[tuple[float, str, str, int]]:
        now, before, self._schedules = time.monotonic(), self._schedules, {}
        due = []
        for name, supervisor in self._monitors.items():
            if status := supervisor.status():
                is_same = name in before and before[name].config is supervisor.config
                schedule = self._schedules[name] = before[name] if is_same else _Schedule(supervisor.config)
                due += [(last, name, key, rows) for last, key, rows in schedule.due(status.snapshot, now)]
        return heapq.nsmallest(MOST_PER_LOOK, due)

    async def _measure(self, monitor: str, key: str) -> Measures | None:
        try:
            supervisor = self._monitors.get(monitor)
            if supervisor and (detail := await supervisor.detail(key)):
                return await run_aside(lambda: _import_and_measure(detail, supervisor.config.regimes.lag))
        except Exception:
            if not self._has_failed:
                log.exception("%s: measuring a stream failed; this is a fault in bsimon", monitor)
            self._has_failed = True
        return None


def _import_and_measure(detail: StreamDetail, lag: int) -> Measures:
    """Importing takes a while, which neither the start nor the event loop should spend."""
    from bsimon.monitor.runtime.measures import measure

    return measure(detail, lag)
