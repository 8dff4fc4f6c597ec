"""Finds the records within a JSON text: an envelope's list, named items, a series for each sensor."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw
from msgspec.json import encode

from bsimon.monitor.config.input import NO_COLUMN
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.json_nesting import (
    FEW_PARTS,
    Members,
    children_of,
    elements_of,
    may_hold_records,
    members_of,
    opening,
    senml_records,
)
from bsimon.monitor.formats.json_records import NOT_FINITE
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.indexes import frame_rows, with_arrays
from bsimon.monitor.inference.kinds import is_time, text_of

Form = Literal["objects", "envelopes", "rows", "column", "parts"]
"""An array holds records; objects that hold records; arrays of cells; one column; or parts of one record."""
Arrays = dict[str, list[Raw]]
_WRAPPERS = "data|(row|record|item|result|reading|sample|measurement|value|metric|(data)?point|serie)s"
_is_wrapper = re.compile(rf"(?i)(.*\.)?({_WRAPPERS})").fullmatch
_NAMERS = ("name", "type", "kind", "label", "key", "n", "alias", "code", "channel", "address", "id")
"""The last word of a member that may say which sensor or part an object is, likeliest first."""


class Nesting:
    def __init__(self, given: str | None, labels: frozenset[str], report: Report) -> None:
        """`given` is the path that the user gave, and `labels` the folded names of the key and the like."""
        self._given, self._labels, self._report = given, labels, report
        self.paths: set[str] = set()

    def records_in(self, line: bytes) -> list[bytes] | None:
        """None if the line is a record itself, or is broken."""
        if not (self._given or may_hold_records(line)) or _has_too_many_parts(line):
            return None
        for text in (line, None):
            with suppress(msgspec.DecodeError, RecursionError, TypeError):
                return self._of_text(text or re.sub(NOT_FINITE.encode(), rb"\1null", line))
        return None

    def _of_text(self, text: bytes) -> list[bytes] | None:
        if text.lstrip().startswith(b"["):
            return senml_records(text)
        if self._given == NO_COLUMN:
            return None
        if (rows := frame_rows(outer := children_of(text), self._given)) is not None:
            return list(map(encode, rows))
        return self._records(members_of(encode(with_arrays(outer, self._given))), "")

    def _records(self, members: Members, path: str) -> list[bytes] | None:
        """Those of the largest array that has any, and of the arrays that are like it."""
        arrays = _arrays(members)
        plain = {name: own for name, own in members.items() if opening(own) != b"["}
        is_timed = any(is_time(name, own) or hints.names_time(name) for name, own in plain.items())
        forms = {name: form for name in arrays if (form := self._form(name, arrays, path, is_timed))}
        if not forms:
            return None
        name = max(forms, key=lambda name: len(memoryview(members[name])))
        form, first, alike = forms[name], _first(arrays[name]), [name]
        if form != "column" and not self._given:
            alike = [own for own in forms if (forms[own], *_first(arrays[own])) == (form, *first)]
        if form == "parts":
            return [_with_parts(members, {own: arrays[own] for own in alike}, _namer(arrays[name]) or "")]
        if form != "envelopes" and len(self.paths) < FEW_PARTS:
            self.paths.update(path + own for own in alike)
            advice = f"{setting('format.records')} changes that"
            self._report.note(f"The records are taken from {quote(path + name)}; {advice}.")
        inner = list(first)
        if form == "rows":
            inner = _cell_names(name, arrays)
            arrays = {own: _objects(inner, map(elements_of, arrays[own])) for own in alike}
        elif form == "column":
            inner = _as_long(name, arrays)
            arrays = {name: _objects(inner, zip(*map(arrays.__getitem__, inner), strict=True))}
        has_time = any(hints.names_time(own) or is_time(own, first.get(own)) for own in inner)
        inherited: dict[str, Any] = {
            own: value
            for own, value in plain.items()
            if own not in inner and self._is_label(own, value, has_time)
        }
        # An array for each sensor: {"flow": [{"ts": 1, "value": 2}], "heat": [...]}.
        is_series = (
            form in ("objects", "rows") and any(map(hints.names_value, inner)) and not _is_wrapper(name)
        )
        is_series &= not any(map(_names_sensor, (*inner, *plain)))
        label = "sensor" if is_series else "array" if len(alike) > 1 else None
        records: list[bytes] = []
        for own in alike:
            start = encode(inherited | ({label: own} if label else {}))[:-1] + b"," * bool(inherited or label)
            for element in map(bytes, arrays[own]):
                element = start + element[1:] if element.startswith(b"{") and len(element) > 2 else element
                is_envelope = form == "envelopes" and b"[" in element
                deeper = self._records(members_of(element), f"{path}{own}.") if is_envelope else None
                records += [element] if deeper is None else deeper
        return records

    def _is_label(self, name: str, value: Raw, has_time: bool) -> bool:
        """Whether a member holds for the records beside it, as a count of them or a page number does not."""
        if names.fold(name) in self._labels:
            return True
        if hints.hints_at_time(name):
            return not has_time
        return (opening(value) == b'"' and "version" not in name.lower()) or hints.names_equipment(name)

    def _form(self, name: str, arrays: Arrays, path: str, is_timed: bool) -> Form | None:
        elements = arrays[name]
        if self._given and not f"{self._given}.".startswith(f"{path}{name}."):
            return None
        if not elements:
            return "objects" if self._given or (_is_wrapper(name) and not is_timed) else None
        if opening(elements[0]) == b"[":
            return "rows" if _cell_names(name, arrays) else None
        if opening(elements[0]) != b"{":
            is_axis = self._given or any(is_time(own, elements[0]) for own in (name, name.removesuffix("s")))
            return "column" if is_axis and len(_as_long(name, arrays)) > 1 else None
        inner = _arrays(first := _first(elements))
        if any(self._form(own, inner, f"{path}{name}.", True) for own in inner):
            return "envelopes"
        has_time = any(is_time(own, first[own]) or (hints.names_time(own) and not is_timed) for own in first)
        has_value, namer = any(map(hints.names_value, first)), _namer(elements)
        is_item = has_value and any(_names_sensor(own) and opening(first[own]) == b'"' for own in first)
        if self._given or has_time or (is_item and is_timed):
            return "objects"
        if not is_timed and not (has_value and namer) and (_is_wrapper(name) or len(elements) > FEW_PARTS):
            return "objects"
        return "parts" if namer else None


def _has_too_many_parts(line: bytes) -> bool:
    """They are held one by one, which must not take many times the memory of the text."""
    if len(line) <= limits.BODY_RECORDS:
        return False
    members = line.count(b":")
    return (line.count(b",") - members if b"[" in line else members) > limits.BODY_RECORDS


def _with_parts(members: Members, arrays: Arrays, namer: str) -> bytes:
    """The parts of one row, such as a motor's phases, by their names: they may come in any order."""
    record = {name: own for name, own in members.items() if name not in arrays}
    for name, parts in arrays.items():
        for part in map(members_of, parts):
            label = text_of(part.pop(namer, Raw(b"null")))
            record |= {f"{name}.{label}.{key}": value for key, value in part.items()}
    return encode(record)


def _objects(keys: list[str], rows: Iterable[Iterable[Raw]]) -> list[Raw]:
    return [Raw(encode(dict(zip(keys, row, strict=False)))) for row in rows]


def _as_long(name: str, arrays: Arrays) -> list[str]:
    return [other for other, own in arrays.items() if len(own) == len(arrays[name])]


def _cell_names(name: str, arrays: Arrays) -> list[str]:
    """Of arrays of cells: those in a list of columns, or a time and a value."""
    cells = elements_of(arrays[name][0])
    for other, head in arrays.items():
        if other.endswith(("columns", "names", "fields", "header")) and len(head) == len(cells):
            return [text_of(_first([own]).get("name", own)) for own in head]
    stamped = [is_time("time", cell) for cell in cells[:3]]
    return ["time" if own else "value" for own in stamped] if sorted(stamped) == [False, True] else []


def _arrays(members: Members) -> Arrays:
    arrays = (name for name, own in members.items() if opening(own) == b"[" and not hints.names_radio(name))
    return {name: elements_of(members[name]) for name in arrays}


def _first(elements: list[Raw]) -> Members:
    return members_of(elements[0]) if elements and opening(elements[0]) == b"{" else {}


def _names_sensor(name: str) -> bool:
    return hints.names_tag(name) or name in ("id", "n", "key")


def _namer(elements: list[Raw]) -> str | None:
    """The member that differs from each object to the next, and says which sensor or part it is."""
    ranks = {
        name: "name" if hints.names_tag(name) else "".join(hints.words(name)[-1:])
        for name in _first(elements)
    }
    named = sorted(
        (name for name in ranks if ranks[name] in _NAMERS), key=lambda name: _NAMERS.index(ranks[name])
    )
    some = [_first([own]) for own in elements[:FEW_PARTS]] if named else []
    return next(
        (name for name in named if len({bytes(own.get(name, b"")) for own in some}) == len(some)), None
    )
