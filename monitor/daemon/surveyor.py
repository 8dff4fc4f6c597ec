"""Taking each stream's measures in turn, with time that scoring can spare."""

import asyncio
import heapq
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

from bsimon.monitor.daemon.pace import Pace
from bsimon.monitor.daemon.runners import AnyRunner
from bsimon.monitor.daemon.status import Measures
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

SHARE = 0.05
"""Of the time. It is reckoned by the clock, so a busy daemon or machine measures less."""
CREDIT_SECONDS = 20.0
LONGEST_REST_SECONDS = 40.0
REFRESH_SECONDS = 5.0
LOOK_SECONDS = 0.5
MOST_PER_LOOK = 25


@dataclass
class _Survey:
    """Of one monitor, under one config."""

    config: object
    measures: dict[str, Measures] = field(default_factory=dict)
    visits: dict[str, tuple[float, int]] = field(default_factory=dict)
    """When each stream had its last turn, and how many rows it had then."""
    settled: int | None = None
    """The monitor's count of rows, if no stream has any that wait to be measured."""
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


class Surveyor:
    def __init__(self, runners: Mapping[str, AnyRunner]) -> None:
        """`runners` may change."""
        self._runners = runners
        self._surveys: dict[str, _Survey] = {}
        self._pace = Pace(CREDIT_SECONDS)
        self._is_warm = self._has_failed = False

    def measures(self, monitor: str) -> dict[str, Measures]:
        return dict(self._surveys[monitor].measures) if monitor in self._surveys else {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            for _, monitor, key, rows in self._look():
                await self._pace.rest()
                began, survey = time.monotonic(), self._surveys[monitor]
                survey.visits[key] = began, rows
                if measures := await self._measure(monitor, key):
                    survey.measures[key] = measures
                else:
                    survey.measures.pop(key, None)
                # The first turn imports and compiles, which says nothing of what later ones cost.
                if self._is_warm:
                    self._pace.owe(min((time.monotonic() - began) / SHARE, LONGEST_REST_SECONDS))
                self._is_warm = True

    def _look(self) -> list[tuple[float, str, str, int]]:
        now, before, self._surveys = time.monotonic(), self._surveys, {}
        due = []
        for name, runner in self._runners.items():
            if status := runner.status():
                is_same = name in before and before[name].config is runner.config
                survey = self._surveys[name] = before[name] if is_same else _Survey(runner.config)
                due += [(last, name, key, rows) for last, key, rows in survey.due(status.snapshot, now)]
        return heapq.nsmallest(MOST_PER_LOOK, due)

    async def _measure(self, monitor: str, key: str) -> Measures | None:
        try:
            runner = self._runners.get(monitor)
            if runner and (detail := await runner.detail(key)):
                return await run_aside(lambda: _import_and_measure(detail, runner.config.regimes.lag))
        except Exception:
            if not self._has_failed:
                log.exception("%s: measuring a stream failed; this is a fault in bsimon", monitor)
            self._has_failed = True
        return None


def _import_and_measure(detail: StreamDetail, lag: int) -> Measures:
    """Importing takes a while, which neither the start nor the event loop should spend."""
    from bsimon.monitor.daemon.measures import measure

    return measure(detail, lag)
