"""`POST /-/reload` and `POST /api/v1/relearn`."""

import time

from aiohttp import web

from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.storage.entries import Relearn
from bsimon.monitor.web.common import DAEMON, answer, refuse


async def reload(request: web.Request) -> web.Response:
    try:
        return answer({"changes": await request.app[DAEMON].reload()})
    except UserError as error:
        return refuse(500, str(error))


async def relearn(request: web.Request) -> web.Response:
    """`?monitor=` and `?stream=`, which may be repeated, select. `?all=true` is needed to select nothing."""
    daemon, query = request.app[DAEMON], request.query
    if unknown := query.keys() - {"monitor", "stream", "all"}:
        return refuse(400, f"unknown parameter {min(unknown)!r}; use monitor, stream or all")
    if request.body_exists and (await request.content.read(8)).strip() not in (b"", b"{}"):
        return refuse(400, "select in the address, not in a body: ?monitor=NAME&stream=KEY")
    if not daemon.is_ready:
        return refuse(503, "the daemon is starting or stopping")
    names, keys = query.getall("monitor", []), set(query.getall("stream", []))
    if missing := set(names) - daemon.monitors.keys():
        return refuse(404, f"no monitor is named {min(missing)!r}")
    chosen = {
        status.name: [key for key in status.snapshot.keys if not keys or key in keys]
        for status in daemon.statuses()
        if not names or status.name in names
    }
    if missing := keys.difference(*chosen.values()):
        return refuse(404, f"no stream is named {min(missing)!r}")
    count = sum(map(len, chosen.values()))
    if count > 1 and not (names or keys or query.get("all") == "true"):
        return refuse(400, f"there are {count} streams; name a monitor or some streams, or ask for all")

    relearning: list[dict[str, object]] = []
    for monitor in list(daemon.monitors.values()):
        name = monitor.config.name
        if chosen.get(name):
            try:
                await monitor.execute(Relearn(time.time(), chosen[name] if keys else None))
            except (Unavailable, UserError) as error:
                content = {"error": f"monitor {name}: {error}", "relearning": relearning}
                return answer(content, 503 if isinstance(error, Unavailable) else 409)
            relearning.append({"monitor": name, "streams": chosen[name]})
    return answer({"relearning": relearning})
