"""`GET /api/v1/incidents` and `GET /api/v1/incidents/ID`."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from aiohttp import web

from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.engine.output import AlertKind, iso_time
from bsimon.monitor.engine.sentences import about, duration
from bsimon.monitor.runtime.status import Status
from bsimon.monitor.web.common import answer, limit_of, refuse, selected

_CHOICES = {"kind": get_args(AlertKind), "status": ("firing", "resolved")}
_DIGITS = 6


async def listing(request: web.Request) -> web.Response:
    """Newest first. `?monitor=`, `?stream=`, `?kind=` and `?status=` select, and `?limit=` cuts it short."""
    for name, choices in _CHOICES.items():
        if request.query.get(name, choices[0]) not in choices:
            return refuse(400, f"{name} must be one of {', '.join(choices)}")
    statuses, limit = selected(request), limit_of(request)
    return await asyncio.to_thread(lambda: answer(list_incidents(statuses, request.query, limit)))


async def one(request: web.Request) -> web.Response:
    """Monitors that are sent the same rows have the same ids. `?monitor=` then selects."""
    statuses, id = selected(request), request.match_info["id"]
    for status in statuses:
        if incident := status.snapshot.records.find(id):
            return await asyncio.to_thread(_in_full, status, incident)
    return refuse(404, no_such_incident(id))


def no_such_incident(id: str) -> str:
    return f"no incident has the id {id[:40]!r}; it may be too old to be kept"


def list_incidents(statuses: Sequence[Status], query: Mapping[str, str], limit: int | None) -> dict[str, Any]:
    found = [
        (status, incident)
        for status in statuses
        for incident in status.snapshot.records.incidents
        if query.get("stream") in (None, incident.fired.stream)
        and query.get("kind") in (None, incident.kind)
        and query.get("status") in (None, incident.lines[-1].status)
    ]
    found.sort(
        key=lambda each: (each[1].fired.raised_at, each[1].fired.time or each[1].fired.row), reverse=True
    )
    return {"incidents": [_describe(*each) for each in found[:limit]], "total": len(found)}


def _describe(status: Status, incident: Incident) -> dict[str, Any]:
    described, key = {"monitor": status.name, **incident.to_dict()}, incident.fired.stream
    if incident.kind == "stale" and not incident.resolved and (since := status.snapshot.silent_since(key)):
        described["summary"] = about(key, f"no rows have arrived for {duration(time.time() - since)}")
    return described


def _in_full(status: Status, incident: Incident) -> web.Response:
    readings = {}
    if exhibit := status.snapshot.records.exhibit(incident):
        places = {"time": list(map(iso_time, exhibit.time.tolist())), "row": exhibit.row.tolist()}
        readings = {
            each.feature: {**places, **each.lists(_DIGITS), "basis": each.basis} for each in exhibit.sensors
        }
    course = [line.to_dict() | {"raised_at": line.raised_at} for line in incident.lines]
    return answer(_describe(status, incident) | {"course": course, "readings": readings})
