"""InfluxDB's write paths, so that Telegraf and Influx's clients need only a URL. A database is a monitor.

The status tells the sender what to do with its rows: it drops them on a 4xx, and sends them again on a 5xx.
"""

import msgspec
from aiohttp import web

from bsimon.monitor.formats.framing import PRECISION
from bsimon.monitor.sources.base import Receipt
from bsimon.monitor.web.common import answer
from bsimon.monitor.web.ingest import receive

QUERY = "/query"
_PARAMETERS = {"/write": "db", "/api/v2/write": "bucket"}
_UNITS = {"": "auto", "n": "ns", "u": "us", "µ": "us", "m": "min"} | {
    own: own for own in ("ns", "us", "ms", "s", "h")
}
_CODES = {
    400: "invalid",
    404: "not found",
    413: "request too large",
    500: "internal error",
    503: "unavailable",
}


def monitor_of(request: web.Request) -> str:
    """Empty for any other path. A bucket may be written as `DATABASE/RETENTION_POLICY`."""
    parameter = _PARAMETERS.get(request.path)
    return request.query.get(parameter, "").partition("/")[0] if parameter else ""


async def write(request: web.Request) -> web.Response:
    if not (name := monitor_of(request)):
        return _error(400, f"name the monitor with ?{_PARAMETERS[request.path]}=MONITOR")
    if (unit := _UNITS.get(request.query.get("precision", ""))) is None:
        return _error(400, "the precision must be ns, us, ms, s, m or h")
    outcome = await receive(request, name, PRECISION + unit.encode() + b"\n")
    if isinstance(outcome, Receipt):
        return _report(outcome)
    assert isinstance(outcome.body, bytes)
    message = msgspec.json.decode(outcome.body)["error"]
    if outcome.status == 404:
        return _error(404, f"database not found: {message}")
    return _error(503 if outcome.status == 408 else outcome.status, message)


def _report(receipt: Receipt) -> web.Response:
    if receipt.outcome == "refused":
        return _error(503, receipt.error)
    # Some of the rows may have been scored, and would count twice if they came again.
    if receipt.outcome in ("failed", "conflict") or (
        receipt.outcome == "unreadable" and not receipt.rejections
    ):
        return _error(400, receipt.error)
    if receipt.rejections:
        dropped = sum(count for _, count, _ in receipt.rejections)
        return _error(400, f"partial write: {receipt.rejections[0][2]} dropped={dropped}")
    return web.Response(status=204)


def _error(status: int, message: str) -> web.Response:
    """Version 1 has `error`, and version 2 `code` and `message`."""
    content = {"error": message, "code": _CODES.get(status, "invalid"), "message": message}
    return answer(content, status, {"Retry-After": "5"} if status == 503 else None)


async def query(request: web.Request) -> web.Response:
    """Telegraf creates its database before it writes. Told that this worked, it keeps its rows on a 404."""
    form = (
        await request.post() if request.content_type == "application/x-www-form-urlencoded" else request.query
    )
    if not str(form.get("q", request.query.get("q", ""))).lstrip().upper().startswith("CREATE DATABASE"):
        return _error(400, "only writes are served here; there is nothing to query")
    return answer({"results": [{"statement_id": 0}]})


async def ping(_: web.Request) -> web.Response:
    return web.Response(status=204)


ROUTES = (*(web.post(path, write) for path in _PARAMETERS), web.post(QUERY, query), web.get("/ping", ping))
