"""Acting on incidents and streams. Each answers once the action is applied and stored."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from aiohttp import web

from bsimon.core.arrays import Flags
from bsimon.monitor.config.spans import SECOND, parse_span
from bsimon.monitor.engine.output import Snapshot
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.storage.entries import (
    Accept,
    Acknowledge,
    Command,
    Pause,
    Relearn,
    RelearnFeature,
    Resume,
    Undo,
)
from bsimon.monitor.web.common import DAEMON, answer, refusal, refuse, selected
from bsimon.monitor.web.incidents import no_such_incident

_SELECTING = ("monitor", "stream", "all")
_ON_INCIDENTS: dict[str, type[Acknowledge | Accept]] = {"acknowledge": Acknowledge, "accept": Accept}


async def on_incident(request: web.Request) -> web.Response:
    """Monitors that are sent the same rows have the same ids. `?monitor=` must then select."""
    await _check(request, "monitor")
    id, action = request.match_info["id"], request.match_info["action"]
    found = {each.name: known for each in selected(request) if (known := each.snapshot.records.find(id))}
    if not found:
        return refuse(404, no_such_incident(id))
    if len(found) > 1:
        return refuse(400, f"the monitors {', '.join(found)} each have this incident; name one")
    ((name, incident),) = found.items()
    if incident.resolved:
        return refuse(409, f"incident {id} has ended, as {incident.resolved.reason or 'resolved'}")
    monitor = request.app[DAEMON].monitors[name]
    try:
        await monitor.execute(_ON_INCIDENTS[action](time.time(), [incident.fired.stream], id))
    except (Unavailable, UserError) as error:
        return refuse(_status_for(error), str(error))
    status = monitor.status()
    after = (status and status.snapshot.records.find(id)) or incident
    return answer({"monitor": name, **after.to_dict()})


async def relearn(request: web.Request) -> web.Response:
    await _check(request, *_SELECTING, "feature")
    if len(features := request.query.getall("feature", [])) > 1:
        return refuse(400, "name one feature at a time")
    command = partial(RelearnFeature, feature=features[0]) if features else Relearn
    return await _on_streams(request, "relearning", command, is_named=bool(features))


async def pause(request: web.Request) -> web.Response:
    """Without `?for=`, it lasts until it is resumed."""
    await _check(request, *_SELECTING, "for")
    try:
        span = parse_span(request.query["for"]) if "for" in request.query else None
        if span and not span.timed:
            raise ValueError("needs a unit of time, such as 30m or 8h")
    except ValueError as error:
        return refuse(400, f"for: {error}")
    return await _on_streams(
        request, "paused", partial(Pause, seconds=span.length / SECOND if span else math.inf)
    )


async def resume(request: web.Request) -> web.Response:
    await _check(request, *_SELECTING)
    return await _on_streams(request, "resumed", Resume, lambda now: now.paused)


async def undo(request: web.Request) -> web.Response:
    await _check(request, *_SELECTING)
    return await _on_streams(request, "undone", Undo, lambda now: now.undoable.astype(bool), is_named=True)


async def _check(request: web.Request, *parameters: str) -> None:
    if unknown := request.query.keys() - set(parameters):
        raise refusal(web.HTTPBadRequest, f"unknown parameter {min(unknown)!r}; use {', '.join(parameters)}")
    if request.body_exists and (await request.content.read(8)).strip() not in (b"", b"{}"):
        raise refusal(web.HTTPBadRequest, "select in the address, not in a body: ?monitor=NAME&stream=KEY")
    if not request.app[DAEMON].is_ready:
        raise refusal(web.HTTPServiceUnavailable, "the daemon is starting or stopping")


async def _on_streams(
    request: web.Request,
    word: str,
    command: Callable[[float, list[str] | None], Command],
    applies: Callable[[Snapshot], Flags] | None = None,
    is_named: bool = False,
) -> web.Response:
    """The answer lists the streams under this `word`. With `is_named` so does the command, so that the engine
    says why it refuses one."""
    chosen, done = _select(request), list[dict[str, object]]()
    is_named |= "stream" in request.query
    if applies:
        eligible = {
            each.name: {each.snapshot.keys[at] for at in np.flatnonzero(applies(each.snapshot))}
            for each in request.app[DAEMON].statuses()
        }
        narrowed = {name: [key for key in keys if key in eligible[name]] for name, keys in chosen.items()}
        # A stream that was named, and that suits in no monitor, is left for the engine to refuse.
        if not set(request.query.getall("stream", [])).difference(*narrowed.values()):
            chosen = narrowed
    for name, keys in chosen.items():
        if keys and (monitor := request.app[DAEMON].monitors.get(name)):
            try:
                await monitor.execute(command(time.time(), keys if is_named else None))
            except (Unavailable, UserError) as error:
                return answer({"error": f"monitor {name}: {error}", word: done}, _status_for(error))
            done.append({"monitor": name, "streams": keys})
    return answer({word: done})


def _select(request: web.Request) -> dict[str, list[str]]:
    """`?monitor=` and `?stream=`, which may be repeated, select. `?all=true` is needed to select nothing."""
    daemon, query = request.app[DAEMON], request.query
    names, keys = query.getall("monitor", []), set(query.getall("stream", []))
    if missing := set(names) - daemon.monitors.keys():
        raise refusal(web.HTTPNotFound, f"no monitor is named {min(missing)!r}")
    chosen = {
        status.name: [key for key in status.snapshot.keys if not keys or key in keys]
        for status in daemon.statuses()
        if not names or status.name in names
    }
    if missing := keys.difference(*chosen.values()):
        raise refusal(web.HTTPNotFound, f"no stream is named {min(missing)!r}")
    count = sum(map(len, chosen.values()))
    if count > 1 and not (names or keys or query.get("all") == "true"):
        raise refusal(
            web.HTTPBadRequest, f"there are {count} streams; name a monitor or some streams, or ask for all"
        )
    return chosen


def _status_for(error: Exception) -> int:
    return 503 if isinstance(error, Unavailable) else 409


ROUTES = (
    web.post("/api/v1/incidents/{id}/{action:acknowledge|accept}", on_incident),
    *(web.post(f"/api/v1/{handler.__name__}", handler) for handler in (relearn, pause, resume, undo)),
)
