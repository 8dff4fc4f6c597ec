"""Records within records: an envelope's list, a gateway's named items, a series for each sensor."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import encode

from bsimon.monitor.formats import limits
from bsimon.monitor.formats.schema import Nest

Members = dict[str, Raw]
Locate = Callable[[Members, str], Nest | None]
"""Where an object holds records, given the dotted path to that object."""
elements_of = msgspec.json.Decoder(list[Raw]).decode
_MEMBERS = msgspec.json.Decoder(Members)
_PACK = msgspec.json.Decoder(list[dict[str, Any]])
_NOT_FINITE = re.compile(rb'("\s*:\s*|[,\[]\s*)[-+]?(?:NaN|nan|Infinity|[Ii]nf)\b')
_INDEX = rb"0|1[0-9]{9}(?:[0-9]{3}){0,3}|[0-9]{4}-[0-9]{2}-[^\"]{2,30}"
INDEXED = re.compile(rb'\{\s*(?:"[^"]*":\s*\{\s*)?"(?:%b)":' % _INDEX).match
"""How a data frame begins that is written as an object of columns or of rows, each by its index."""
_FRAME = msgspec.json.Decoder(dict[str, Members])
_FEWEST_NUMBERED = 100
"""Fewer members called 0, 1, 2 may be the cores or cells of one record."""
_RELATIVE = 2**28
"""A SenML time below this counts from now."""


def opening(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def members_of(record: bytes | Raw, path: str = "") -> Members:
    """By dotted names, down to arrays and plain values."""
    members: Members = {}
    for name, value in _MEMBERS.decode(record).items():
        members |= members_of(value, f"{path}{name}.") if opening(value) == b"{" else {path + name: value}
    return members


def unnested(line: bytes, locate: Locate) -> list[bytes] | None:
    """The records that a line holds. None if it is one itself, or is broken."""
    if INDEXED(line) and (records := _unindexed(line)):
        return records
    # The elements of arrays are held one by one, which must not take many times the memory of the text.
    if b"[" not in line or (
        len(line) > limits.BODY_RECORDS and line.count(b",") - line.count(b":") > limits.BODY_RECORDS
    ):
        return None
    for text in (line, None):
        with suppress(msgspec.DecodeError, RecursionError, TypeError):
            text = text or _NOT_FINITE.sub(rb"\1null", line)
            return _senml(text) if text.lstrip().startswith(b"[") else _records(text, locate, "")
    return None


def _records(record: bytes, locate: Locate, path: str) -> list[bytes] | None:
    members = members_of(record)
    if (nest := locate(members, path)) is None:
        return None
    arrays = {name: elements_of(members.pop(name)) for name in nest.members}
    if nest.kind == "parts":
        for name, parts in arrays.items():
            for own in map(members_of, parts):
                label = msgspec.json.decode(own.pop(nest.names[0], b"null"))
                members |= {f"{name}.{label}.{key}": value for key, value in own.items()}
        return [encode(members)]
    inherited: dict[str, Any] = {name: members[name] for name in nest.inherited}
    if nest.kind == "columns":
        rows = zip(*arrays.values(), strict=False)
        return [encode(inherited | dict(zip(arrays, row, strict=True))) for row in rows]
    records: list[bytes] = []
    for name, elements in arrays.items():
        if nest.label:
            inherited[nest.label] = name
        if nest.kind == "rows":
            own_rows = (dict(zip(nest.names, elements_of(row), strict=False)) for row in elements)
            records += (encode(inherited | row) for row in own_rows)
            continue
        start = encode(inherited)[:-1] + b"," if inherited else b"{"
        for element in map(bytes, elements):
            element = start + element[1:] if element.startswith(b"{") and len(element) > 2 else element
            inner = _records(element, locate, f"{path}{name}.") if nest.deeper and b"[" in element else None
            records += [element] if inner is None else inner
    return records


def _unindexed(frame: bytes) -> list[bytes] | None:
    if frame.count(b":") > limits.BODY_RECORDS:
        return None
    with suppress(msgspec.DecodeError):
        rows = _FRAME.decode(frame)
        if not next(iter(rows))[:1].isdigit():
            columns, rows = rows, {}
            for name, cells in columns.items():
                for index, cell in cells.items():
                    rows.setdefault(index, {})[name] = cell
        if "0" not in rows:
            return [encode({"time": index} | row) for index, row in rows.items()]
        return list(map(encode, rows.values())) if len(rows) >= _FEWEST_NUMBERED else None
    return None


def _senml(pack: bytes) -> list[bytes]:
    """The resolved records of RFC 8428. The base name stays apart, since it is the device's."""
    base: dict[str, Any] = {}
    records = []
    for own in _PACK.decode(pack):
        base |= {name: own[name] for name in ("bn", "bt", "bv") if name in own}
        value = (
            own["v"] + base.get("bv", 0)
            if type(own.get("v")) in (int, float)
            else own.get("vb", own.get("s"))
        )
        time = base.get("bt", 0) + own.get("t", 0)
        device, name = (base.get("bn"), own["n"]) if "n" in own else (None, base.get("bn"))
        if value is not None:
            timed = {"time": time} if time >= _RELATIVE else {}
            records.append(encode({"device": device, "name": name, "value": value} | timed))
    return records
