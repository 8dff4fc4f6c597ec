"""`GET /api/v1/streams` and `GET /api/v1/alerts`."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from aiohttp import web

from bsimon.monitor.engine.output import Alert
from bsimon.monitor.runtime.status import Status
from bsimon.monitor.web.common import answer, limit_of, selected


async def streams(request: web.Request) -> web.Response:
    """Worst first. `?monitor=` and `?stream=` select, and `?limit=` keeps the first so many."""
    statuses, key, limit = selected(request), request.query.get("stream"), limit_of(request)
    return await asyncio.to_thread(lambda: answer(list_streams(statuses, key, limit)))


async def alerts(request: web.Request) -> web.Response:
    """Those that stand now, and the latest changes of state, newest first. `?monitor=` selects."""
    statuses = selected(request)
    return await asyncio.to_thread(lambda: answer(list_alerts(statuses)))


def list_streams(
    statuses: Sequence[Status], key: str | None = None, limit: int | None = None
) -> dict[str, Any]:
    ranked = []
    for status in statuses:
        snapshot = status.snapshot
        drift = np.nan_to_num(snapshot.scores["drift"], nan=-1.0)
        urgency = 4 * snapshot.alerting + 2 * snapshot.stale + snapshot.changed
        chosen = np.lexsort((-drift, -urgency))
        if key is not None:
            chosen = chosen[np.array(snapshot.keys, object)[chosen] == key]
        ranked += [(-int(urgency[i]), -float(drift[i]), status, int(i)) for i in chosen[:limit]]
    ranked.sort(key=lambda entry: entry[:2])
    return {
        "monitors": [_describe_monitor(status) for status in statuses],
        "streams": [
            {"monitor": status.name, **status.snapshot.stream(i)} for *_, status, i in ranked[:limit]
        ],
    }


def list_alerts(statuses: Sequence[Status]) -> dict[str, Any]:
    return {
        "alerts": _newest_first([(each.name, alert) for each in statuses for alert in each.snapshot.firing]),
        "recent": _newest_first([(each.name, alert) for each in statuses for alert in each.snapshot.recent]),
    }


def _describe_monitor(status: Status) -> dict[str, Any]:
    return {
        "monitor": status.name,
        "source": status.source,
        "source_up": status.source_up,
        "source_detail": status.source_detail or None,
        "problem": status.problem or None,
        "checkpointed_at": status.storage.checkpointed_at,
        "streams": len(status.snapshot.keys),
        "rows": int(status.snapshot.accepted),
        "rejected": dict(status.snapshot.rejected),
    }


def _newest_first(named: list[tuple[str, Alert]]) -> list[dict[str, Any]]:
    named.sort(key=lambda entry: entry[1].raised_at)
    return [
        {"monitor": name, **alert.to_dict(), "raised_at": alert.raised_at} for name, alert in reversed(named)
    ]
