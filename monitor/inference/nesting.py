"""Where a JSON object holds further records."""

import re
from dataclasses import replace

import msgspec
from msgspec import Raw

from bsimon.monitor.config.input import NO_COLUMN
from bsimon.monitor.formats import names
from bsimon.monitor.formats.json_nesting import Members, elements_of, members_of, opening
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Nest
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import is_epoch, number_in
from bsimon.monitor.inference.spellings import is_stamp

Arrays = dict[str, list[Raw]]
_WRAPPERS = "data|(row|record|item|result|reading|sample|measurement|value|metric|(data)?point|serie)s"
_is_wrapper = re.compile(rf"(?i)(.*\.)?({_WRAPPERS})").fullmatch
_NAMERS = ("name", "type", "kind", "label", "key", "n", "alias", "code", "channel", "address", "id")
"""The last word of a member that may say which sensor or part an object is, likeliest first."""
_LONG = 20
"""An array of more objects than this holds records, not the parts of a machine."""


class Nesting:
    def __init__(self, given: str | None, labels: frozenset[str], report: Report) -> None:
        """`given` is the path that the user gave, and `labels` the folded names of the key and the like."""
        self._given, self._labels, self._report = given, labels, report
        self.paths: set[str] = set()

    def locate(self, members: Members, path: str) -> Nest | None:
        arrays = _arrays(members) if self._given != NO_COLUMN else {}
        plain = {name: own for name, own in members.items() if opening(own) != b"["}
        is_timed = any(_is_time(name, own) or hints.names_time(name) for name, own in plain.items())
        found = {name: nest for name in arrays if (nest := self._nest(name, arrays, path, is_timed))}
        if not found:
            return None
        name = max(found, key=lambda name: len(memoryview(members[name])))
        nest, first = found[name], _first(arrays[name])
        if nest.kind != "columns" and not self._given:
            alike = (own for own in found if (found[own].kind, *_first(arrays[own])) == (nest.kind, *first))
            nest = replace(nest, members=tuple(alike))
        if nest.kind == "parts":
            return nest
        if not nest.deeper and len(self.paths) < _LONG:
            self.paths.update(path + own for own in (nest.members if nest.kind != "columns" else (name,)))
            advice = f"{setting('format.records')} changes that"
            self._report.note(f"The records are taken from {quote(path + name)}; {advice}.")
        inner = nest.members if nest.kind == "columns" else (*first, *nest.names)
        has_time = any(hints.names_time(own) or _is_time(own, first.get(own)) for own in inner)
        inherited = (own for own in plain if own not in inner and self._is_label(own, plain[own], has_time))
        # An array for each sensor: {"flow": [{"ts": 1, "value": 2}], "heat": [...]}.
        is_series = nest.kind != "columns" and any(map(hints.names_value, inner)) and not _is_wrapper(name)
        is_series &= not nest.deeper and not any(map(_names_sensor, (*inner, *plain)))
        label = (
            "sensor" if is_series else "array" if nest.kind != "columns" and len(nest.members) > 1 else None
        )
        return replace(nest, inherited=tuple(inherited), label=label)

    def _is_label(self, name: str, value: Raw, has_time: bool) -> bool:
        """Whether a member holds for the records beside it, as a count of them or a page number does not."""
        if names.fold(name) in self._labels:
            return True
        return (
            not has_time
            if hints.hints_at_time(name)
            else opening(value) == b'"' or hints.names_equipment(name)
        )

    def _nest(self, name: str, arrays: Arrays, path: str, is_timed: bool) -> Nest | None:
        elements, objects = arrays[name], Nest("objects", (name,))
        if self._given and not f"{self._given}.".startswith(f"{path}{name}."):
            return None
        if not elements:
            return objects if self._given or (_is_wrapper(name) and not is_timed) else None
        if opening(elements[0]) == b"[":
            return _rows(name, arrays)
        if opening(elements[0]) != b"{":
            columns = tuple(other for other, own in arrays.items() if len(own) == len(elements))
            is_axis = self._given or any(_is_time(own, elements[0]) for own in (name, name.removesuffix("s")))
            return Nest("columns", columns) if is_axis and len(columns) > 1 else None
        inner = _arrays(first := _first(elements))
        if any(self._nest(own, inner, f"{path}{name}.", True) for own in inner):
            return replace(objects, deeper=True)
        has_time = any(_is_time(own, first[own]) or (hints.names_time(own) and not is_timed) for own in first)
        has_value, namer = any(map(hints.names_value, first)), _namer(elements)
        is_item = has_value and any(_names_sensor(own) and opening(first[own]) == b'"' for own in first)
        if self._given or has_time or (is_item and is_timed):
            return objects
        if not is_timed and not (has_value and namer) and (_is_wrapper(name) or len(elements) > _LONG):
            return objects
        # The named parts of one row, such as a motor's phases, may come in any order.
        return Nest("parts", (name,), names=(namer,)) if namer else None


def _rows(name: str, arrays: Arrays) -> Nest | None:
    """Arrays of cells: under a list of columns, or pairs of a time and a value."""
    cells = elements_of(arrays[name][0])
    for other, head in arrays.items():
        if other.endswith(("columns", "names", "fields", "header")) and len(head) == len(cells):
            return Nest("rows", (name,), names=tuple(_text(_first([own]).get("name", own)) for own in head))
    stamped = [_is_time("time", cell) for cell in cells[:3]]
    if sorted(stamped) == [False, True]:
        return Nest("rows", (name,), names=("time", "value") if stamped[0] else ("value", "time"))
    return None


def _arrays(members: Members) -> Arrays:
    arrays = (name for name, own in members.items() if opening(own) == b"[" and not hints.names_radio(name))
    return {name: elements_of(members[name]) for name in arrays}


def _first(elements: list[Raw]) -> Members:
    return members_of(elements[0]) if elements and opening(elements[0]) == b"{" else {}


def _text(value: Raw) -> str:
    return str(msgspec.json.decode(value))


def _is_time(name: str, value: Raw | None) -> bool:
    if value is None or len(memoryview(value)) > 64 or hints.names_radio(name):
        return False
    return is_stamp(text := _text(value)) or (hints.hints_at_time(name) and is_epoch(number_in(text)))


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
    some = [_first([own]) for own in elements[:_LONG]] if named else []
    return next(
        (name for name in named if len({bytes(own.get(name, b"")) for own in some}) == len(some)), None
    )
