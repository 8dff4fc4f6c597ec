"""Which format text is in, as its first lines show."""

import re
from typing import Literal

from bsimon.monitor.errors import UserError

TextFormat = Literal["csv", "influx", "json", "objects", "packs"]
"""JSON has a record on each line; or objects that share lines or run over several; or SenML packs."""
_REMARKS = re.compile(rb"(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+")
_JSON = re.compile(rb'\{\s*(?:["}]|$)|\[\s*(?:\[\s*\{|[{\]]|$)')
_OBJECT = re.compile(rb'\s*\{\s*".*\}\s*')
_OBJECT_END = re.compile(rb'[^"]"\s*:.*\}$')
_ARRAYS = re.compile(rb"\[\s*(?:\[|[-0-9.]+\s*[,\]])")
_PACK = re.compile(rb'\[\s*\{[^{}]*"(?:b[nt]"\s*:|n"\s*:\s*"[^{}]*"v"\s*:)')
_SCRAPE = re.compile(
    rb'(?m)^# TYPE [\w:]+ (?:gauge|counter|histogram|summary|untyped|unknown)\s|^[\w:]+\{\w+=".*\} '
)
_METRIC = re.compile(rb"(?m)^([a-z]\w*[_:][\w:]+) [-+.0-9eE]+$")
_NAME = rb"(?:[^\s,=\\]|\\.)+"
_FIELD = _NAME + rb'=(?:"(?:[^"\\]|\\.)*"|[^\s,"=\\]+)'
INFLUX_LINE = re.compile(rb"\s*%b(?:,%b=%b)* %b(?:,%b)*(?: +-?[0-9]+)?\s*$" % (*[_NAME] * 3, *[_FIELD] * 2))
_OPENS_ARRAY = re.compile(rb"\[\s*(?:\{|$)")
_REACH = 1 << 16


def check_is_text(format: str) -> None:
    if format not in ("auto", "csv", "json", "influx"):
        raise UserError(
            f"{format} can only be read from {'an mqtt source' if format == 'sparkplug' else 'a file'}"
        )


def infer_format(data: bytes, given: str, final: bool) -> TextFormat | None:
    """None if it is too early to tell."""
    check_is_text(given)
    if given in ("csv", "influx"):
        return "csv" if given == "csv" else "influx"
    remarks = _REMARKS.match(data)
    assert remarks
    begin, start = remarks.end(), data[remarks.end() : remarks.end() + _REACH]
    ends = [at for mark in b"\r\n" if (at := data.find(mark, begin)) >= 0]
    first = data[begin : min(ends, default=None)]
    # An array shows its kind with its first object, and anything else with its first line.
    is_shown = b"}" in start if _OPENS_ARRAY.match(start) else bool(ends)
    if not (is_shown or final or len(start) == _REACH):
        return None
    if given == "json" or _JSON.match(first):
        return json_format(start)
    if _ARRAYS.match(first):
        raise UserError('JSON records must be objects that name their readings, such as {"flow": 1.5}')
    metrics = set(_METRIC.findall(head := data[:4096]))
    if _SCRAPE.search(head) or len(metrics) > max(20, head.count(b"\n") - 2):
        raise UserError(
            "this is one scrape of Prometheus metrics, with a single reading of each; "
            "to watch them over time, use the `prometheus` source"
        )
    # A program may greet before its first record, and a followed file may be entered within one.
    lines = start.splitlines()[:20]
    if any(map(_OBJECT.fullmatch, lines[-2:])) or _OBJECT_END.search(first[-200:]):
        return "json"
    return "influx" if any(b"=" in line and INFLUX_LINE.match(line) for line in lines[:3]) else "csv"


def json_format(start: bytes) -> TextFormat:
    if _PACK.match(start, 0, 1024):
        return "packs"
    line = start.partition(b"\n")[0].partition(b"\r")[0].rstrip()
    if line.startswith(b"[") or line.endswith((b"{", b"[", b"},")):
        return "objects"
    shares_line = line.startswith(b"{") and b"[" not in line and re.search(rb'\},? *\{"', line)
    return "objects" if shares_line else "json"
