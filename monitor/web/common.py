"""What handlers share."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

from bsimon.monitor.runtime.daemon import Daemon

DAEMON = web.AppKey("daemon", Daemon)


def answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(content) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


def refuse(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return answer({"error": message}, status, headers)
