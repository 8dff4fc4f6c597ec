"""`GET /`: monitors, streams and alerts as tables that refresh themselves."""

import asyncio
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from aiohttp import web

from monitor.daemon.status import Status
from monitor.web.api import list_alerts, list_streams
from monitor.web.common import DAEMON

SHOWN = 100
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="2"><title>bsimon</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #8884; overflow-wrap: anywhere }
.alerting, .firing { background: #e5484d33 } .stale { background: #f5a62333 }
</style>
<h1>bsimon</h1>
<p><a href="metrics">Metrics</a> · <a href="api/v1/streams">Streams</a> ·
<a href="api/v1/alerts">Alerts</a></p>
"""


async def page(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(render_page, request.app[DAEMON].statuses())
    return web.Response(text=text, content_type="text/html", headers={"Content-Security-Policy": _POLICY})


def render_page(statuses: Sequence[Status]) -> str:
    if not statuses:
        return _HEAD + "<p>Starting.</p>"
    listing = list_streams(statuses, limit=SHOWN)
    stream_columns = ("monitor", "stream", "status", "rows", "drift", "bsi", "bsi_radius", "dbi", "waiting")
    return (
        _HEAD
        + _table(f"Streams, worst first (up to {SHOWN})", listing["streams"], stream_columns)
        + _table(
            "Latest alerts", list_alerts(statuses)["recent"][:SHOWN], ("time", "monitor", "status", "summary")
        )
        + _table(
            "Monitors",
            listing["monitors"],
            ("monitor", "source", "source_up", "streams", "rows", "rejected", "problem"),
        )
    )


def _table(title: str, records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    if not records:
        return f"<h2>{title}</h2><p>None so far.</p>"
    head = "".join(f"<th>{column}</th>" for column in columns)
    rows = "".join(
        f'<tr class="{record.get("status", "")}">'
        + "".join(f"<td>{escape(_cell(record[column]))}</td>" for column in columns)
        + "</tr>"
        for record in records
    )
    return f"<h2>{title}</h2><table><tr>{head}</tr>{rows}</table>"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {count}" for name, count in value.items() if count)
    return "" if value is None else str(value)
