"""What handlers share."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.runtime.status import Status

DAEMON = web.AppKey("daemon", Daemon)


def answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(content) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


def refuse(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return answer({"error": message}, status, headers)


def refusal(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    """The same, to be raised."""
    return kind(text=msgspec.json.encode({"error": message}).decode() + "\n", content_type="application/json")


def selected(request: web.Request) -> list[Status]:
    """By `?monitor=`."""
    name = request.query.get("monitor")
    return [status for status in request.app[DAEMON].statuses() if name in (None, status.name)]


def limit_of(request: web.Request) -> int | None:
    limit = request.query.get("limit", "")
    if limit and not (limit.isdecimal() and len(limit) < 10):
        raise refusal(web.HTTPBadRequest, "limit must be a whole number")
    return int(limit) if limit else None
