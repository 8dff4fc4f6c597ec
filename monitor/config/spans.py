"""Lengths as people write them: `2000` rows, or a duration such as `10m` or `1h30m`."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import PlainValidator

from bsimon.core.span import Span

SECOND = 10**9
_UNITS = {"d": 86_400 * SECOND, "h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 10**6, "us": 10**3}
_SPELLINGS = {
    **_UNITS,
    "ns": 1,
    **dict.fromkeys(["sec", "secs", "second", "seconds"], SECOND),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], _UNITS["m"]),
    **dict.fromkeys(["hr", "hrs", "hour", "hours"], _UNITS["h"]),
    **dict.fromkeys(["day", "days"], _UNITS["d"]),
    **dict.fromkeys(["w", "week", "weeks"], 7 * _UNITS["d"]),
}
_ROWS = re.compile(r"([0-9][0-9_]{0,30}) *(?:rows?)?", re.IGNORECASE)
_TERM = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([A-Za-z]+) *")
_LONGEST = 2**62


def parse_span(text: str | int, *, allow_zero: bool = False) -> Span:
    """Read a count of rows or a duration. Raises ValueError with a message fit for a user."""
    written = str(text).strip()
    if rows := _ROWS.fullmatch(written):
        span = Span(int(rows[1].replace("_", "")))
    else:
        terms = _TERM.findall(written)
        # A capital M could be minutes, months or millions.
        known = all(unit.lower() in _SPELLINGS and unit != "M" for _, unit in terms)
        if not terms or not known or _TERM.sub("", written):
            raise ValueError(
                f"{written[:60]!r} is neither a number of rows nor a duration such as 30s, 10m, 24h or 7d"
            )
        span = Span(sum(int(Decimal(count) * _SPELLINGS[unit.lower()]) for count, unit in terms), timed=True)
    if span.length == 0 and not allow_zero:
        raise ValueError("must be more than zero")
    if span.length > _LONGEST:
        raise ValueError(f"{written[:60]!r} is too long")
    return span


def describe_span(span: Span) -> str:
    """Write a span so that `parse_span` reads it back: `2000 rows`, `1h30m`."""
    if not span.timed:
        return "1 row" if span.length == 1 else f"{span.length} rows"
    text, rest = "", span.length
    for unit, length in (*_UNITS.items(), ("ns", 1)):
        count, rest = divmod(rest, length)
        if count:
            text += f"{count}{unit}"
    return text or "0s"


def _span_or_auto(value: object) -> Span | None:
    if value is None or isinstance(value, Span):
        return value
    return None if str(value).lower() == "auto" else parse_span(str(value))


def _span_or_never(value: object) -> Span | Literal["never"] | None:
    return "never" if str(value).strip().lower() == "never" else _span_or_auto(value)


def _duration_or_auto(value: object) -> Span | None:
    span = _span_or_auto(value)
    if span is not None and not span.timed:
        raise ValueError(f"needs a unit of time, such as {span.length}s or {span.length}m")
    return span


def _whole_seconds(value: object) -> int:
    span = parse_span(str(value), allow_zero=True)
    if span.length and not span.timed:
        raise ValueError(f"needs a unit of time, such as {span.length}s or {span.length}m")
    if span.length % SECOND:
        raise ValueError("must be a whole number of seconds")
    return span.length // SECOND


def _span_or_zero(value: object) -> Span | None:
    if value is None or isinstance(value, Span):
        return value
    span = parse_span(str(value), allow_zero=True)
    return span if span.length else None


SpanOrAuto = Annotated[Span | None, PlainValidator(_span_or_auto)]
SpanOrNever = Annotated[Span | Literal["never"] | None, PlainValidator(_span_or_never)]
DurationOrAuto = Annotated[Span | None, PlainValidator(_duration_or_auto)]
SpanOrZero = Annotated[Span | None, PlainValidator(_span_or_zero)]
WholeSeconds = Annotated[int, PlainValidator(_whole_seconds)]
