"""Where a JSON object holds further records."""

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

_WRAPPERS = ("data", "rows", "records", "items", "results", "readings", "samples", "measurements", "values")
_LONG = 20
"""An array of more objects than this holds records, not the parts of a machine."""


class Nesting:
    def __init__(self, given: str | None, labels: frozenset[str], report: Report) -> None:
        """`given` is the path that the user gave, and `labels` the folded names of the key and the like."""
        self._given, self._labels, self._report = given, labels, report
        self.paths: set[str] = set()

    def locate(self, members: Members, path: str) -> Nest | None:
        if self._given == NO_COLUMN:
            return None
        arrays = {name: elements_of(own) for name, own in members.items() if opening(own) == b"["}
        plain = {name: own for name, own in members.items() if name not in arrays}
        is_timed = any(_is_time(name, own) or hints.names_time(name) for name, own in plain.items())
        nests = {
            name: self._nest(name, arrays, path, is_timed) for name in arrays if not hints.names_radio(name)
        }
        found = {name: nest for name, nest in nests.items() if nest}
        if not found:
            return None
        name = max(found, key=lambda name: len(memoryview(members[name])))
        nest, first = found[name], _first(arrays[name])
        inner = [*first, *nest.names, *nest.members]
        # An array for each sensor: {"flow": [{"ts": 1, "value": 2}], "heat": [...]}.
        is_series = nest.kind != "parts" and any(map(hints.names_value, inner[:-1])) and _namer(first) is None
        is_series &= not (_is_wrapper(name) or _namer(plain)) and nest.kind != "columns"
        alike = [
            other
            for other in found
            if _first(arrays[other]).keys() == first.keys() and found[other].kind == nest.kind
        ]
        has_time = any(hints.names_time(own) or _is_time(own, first.get(own)) for own in inner)
        inherited = [
            own
            for own, value in plain.items()
            if (
                own not in inner
                and (
                    not has_time
                    if hints.hints_at_time(own)
                    else opening(value) == b'"' or hints.names_equipment(own)
                )
            )
            or (names.fold(own) in self._labels and own not in inner)
        ]
        if (
            nest.kind != "parts"
            and not nest.deeper
            and len(self.paths) < 10
            and path + name not in self.paths
        ):
            self.paths.add(path + name)
            self._report.note(
                f"The records are taken from {quote(path + name)}; {setting('format.records')} changes that."
            )
        own_members = nest.members if nest.kind == "columns" or self._given else tuple(alike)
        return Nest(nest.kind, own_members, tuple(inherited), nest.names, is_series, nest.deeper)

    def _nest(self, name: str, arrays: dict[str, list[Raw]], path: str, is_timed: bool) -> Nest | None:
        elements = arrays[name]
        if self._given and not f"{self._given}.".startswith(f"{path}{name}."):
            return None
        if not elements:
            return Nest("objects", (name,)) if self._given or (_is_wrapper(name) and not is_timed) else None
        if opening(elements[0]) == b"[":
            cells = elements_of(elements[0])
            heads = (
                own
                for other, own in arrays.items()
                if other.endswith(("columns", "names", "fields", "header"))
            )
            if head := next((own for own in heads if len(own) == len(cells)), None):
                return Nest(
                    "rows", (name,), names=tuple(_text(_first([own]).get("name", own)) for own in head)
                )
            stamped = [_is_time("time", cell) for cell in cells]
            if stamped in ([True, False], [False, True]):
                return Nest("rows", (name,), names=("time", "value") if stamped[0] else ("value", "time"))
            return None
        if opening(elements[0]) != b"{":
            columns = tuple(other for other, own in arrays.items() if len(own) == len(elements))
            is_axis = (
                self._given or _is_time(name.removesuffix("s"), elements[0]) or _is_time(name, elements[0])
            )
            return Nest("columns", columns) if is_axis and len(columns) > 1 else None
        first = _first(elements)
        inner = {own: elements_of(value) for own, value in first.items() if opening(value) == b"["}
        if any(self._nest(own, inner, f"{path}{name}.", True) for own in inner if not hints.names_radio(own)):
            return Nest("objects", (name,), deeper=True)
        has_time = any(
            _is_time(own, value) or (hints.names_time(own) and not is_timed) for own, value in first.items()
        )
        is_item = (namer := _namer(first)) is not None and any(map(hints.names_value, first))
        if self._given or has_time or (is_item and is_timed):
            return Nest("objects", (name,))
        is_list = not is_timed and (_is_wrapper(name) or len(elements) > _LONG)
        # Named parts of one row, such as a motor's phases, may come in any order.
        if namer and len({bytes(_first([own]).get(namer, b"")) for own in elements[:2000]}) == len(elements):
            return (
                Nest("parts", (name,), names=(namer,)) if is_item or not is_list else Nest("objects", (name,))
            )
        return Nest("objects", (name,)) if is_list else None


def _first(elements: list[Raw]) -> Members:
    return members_of(elements[0]) if elements and opening(elements[0]) == b"{" else {}


def _text(value: Raw) -> str:
    return str(msgspec.json.decode(value))


def _is_wrapper(name: str) -> bool:
    return name.rpartition(".")[2].lower() in (*_WRAPPERS, "datapoints", "points", "history", "series")


def _is_time(name: str, value: Raw | None) -> bool:
    if value is None or len(memoryview(value)) > 64 or hints.names_radio(name):
        return False
    return is_stamp(text := _text(value)) or (hints.hints_at_time(name) and is_epoch(number_in(text)))


def _namer(members: Members) -> str | None:
    """The member that says which sensor or part this is."""
    texts = [name for name, value in members.items() if opening(value) == b'"']
    return next((name for name in texts if hints.names_tag(name) or name.lower() in ("id", "n", "key")), None)
