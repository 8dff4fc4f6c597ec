"""The one HTML file that is both the live page and, with data inside it, a report."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from string import Template

import msgspec

_STYLES = ("vendor/uplot/uPlot.min.css", "theme.css", "layout.css", "parts.css", "incidents.css", "print.css")
_MODULES = (
    *("dom", "format", "time", "route", "source", "parts"),
    *("plot", "zoom", "timechart", "history", "sensors", "map", "shares", "chain", "sensitivity", "timeline"),
    *("actions", "alerts", "incident", "lookback", "fleet", "stream", "monitors", "main"),
)
"""Each after those that it imports."""
_MODULE_SYNTAX = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)


def render_document(report: object = None) -> bytes:
    """Without a `report`, the page asks the daemon that served it."""
    # With no "<" in the data, nothing in it can end its element.
    data = msgspec.json.encode(report).decode().replace("<", "\\u003c")
    parts = {"policy": content_policy(is_live=report is None), "style": _style(), "script": _script()}
    return Template(_read("index.html")).substitute(parts, data=data).encode()


def content_policy(is_live: bool) -> str:
    return (
        f"default-src 'none'; script-src {_digest(_script())}; style-src {_digest(_style())}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    ) + ("; connect-src 'self'" if is_live else "")


@cache
def _script() -> str:
    """The modules joined into one, since a lone file cannot import. Their top-level names must differ."""
    licence, library = _read("vendor/uplot/LICENSE"), _read("vendor/uplot/uPlot.iife.min.js")
    modules = (_MODULE_SYNTAX.sub("", _read(f"{name}.js")) for name in _MODULES)
    return "\n".join((f"/* uPlot: {licence} */", library, *modules))


@cache
def _style() -> str:
    return "\n".join(map(_read, _STYLES))


def _read(name: str) -> str:
    return files("bsimon.monitor.page").joinpath(f"static/{name}").read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
