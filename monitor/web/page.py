"""`GET /`, the live page, and `GET /page/VIEW`, from which it draws."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web

from bsimon.monitor.page import live
from bsimon.monitor.page.document import content_policy, render_document
from bsimon.monitor.page.orders import Orders
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.runtime.status import Status
from bsimon.monitor.web.common import DAEMON, answer

DETAIL_SECONDS = 3.0
"""Scoring may be busy for minutes with a baseline, and the page must not take that for an outage."""

ORDERS = web.AppKey("orders", Orders)
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


async def page(request: web.Request) -> web.Response:
    policy = content_policy(is_live=True) + "; frame-ancestors 'none'"
    headers = _HEADERS | {"Content-Security-Policy": policy}
    return web.Response(body=render_document(), content_type="text/html", charset="utf-8", headers=headers)


async def view(request: web.Request) -> web.Response:
    daemon, query = request.app[DAEMON], request.query
    statuses, orders = daemon.statuses(), request.app[ORDERS]
    make: Callable[[], object]
    match request.match_info["view"]:
        case "fleet":
            make = partial(live.fleet, statuses, query, orders)
        case "alerts":
            make = partial(live.alerts, statuses, query, orders)
        case "incident":
            make = partial(live.incident, statuses, query)
        case "stream":
            status = next((each for each in statuses if each.name == query.get("monitor")), None)
            make = await _stream(daemon, status, query.get("stream", "")) if status else _nothing
        case _:
            make = _nothing
    frame = {"now": time.time(), "is_healthy": daemon.is_healthy, "overview": live.overview(statuses)}
    return await asyncio.to_thread(lambda: answer(frame | {"view": make()}, headers=_HEADERS))


async def _stream(daemon: Daemon, status: Status, key: str) -> Callable[[], object]:
    try:
        async with asyncio.timeout(DETAIL_SECONDS):
            return partial(live.stream, status, key, await daemon.monitors[status.name].detail(key))
    except TimeoutError:
        return partial(live.stream, status, key, None, is_busy=True)


def _nothing() -> None:
    return None


ROUTES = (web.get("/", page), web.get("/page/{view:fleet|stream|alerts|incident|monitors}", view))
