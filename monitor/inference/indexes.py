"""JSON objects that stand for arrays: their members are called by stamps, row numbers or ids."""

import re
from itertools import islice
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from bsimon.monitor.formats.json_nesting import FEW_PARTS, Members, children_of, elements_of, opening
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import is_epoch, is_time, number_in, text_of
from bsimon.monitor.inference.spellings import is_stamp

Rows = list[dict[str, Any]]
WHOLE = "."
"""Given as the path to the records: they are the members of the outermost object."""
_FEWEST_NUMBERED = 100
"""Fewer members called 0, 1, 2 may be the cores or cells of one record."""
_SHORTEST_ID = 16


def frame_rows(outer: Members, given: str | None) -> Rows | None:
    """Of an outermost object that is a whole table, in any of the ways in which pandas writes one."""
    if outer.keys() in ({"columns", "index", "data"}, {"name", "index", "data"}):
        names = elements_of(outer["columns"]) if "columns" in outer else None
        rows = (
            dict(zip(map(text_of, names), elements_of(row), strict=False)) if names else {"value": row}
            for row in elements_of(outer["data"])
        )
        return list(map(_indexed, map(text_of, elements_of(outer["index"])), rows))
    if not outer or _is_instant(next(iter(outer))):
        return _listed(outer) or None
    if all(opening(own) == b"{" for own in outer.values()):
        fewest = 1 if given == WHOLE else _FEWEST_NUMBERED
        inner = children_of(next(iter(outer.values())))
        is_numbered = len(inner) >= max(fewest, len(outer)) and all(map(str.isdigit, inner))
        is_index = _is_instant(next(iter(inner), "")) or (is_numbered and ("0" in inner or len(outer) > 1))
        if is_index and all(opening(cell) != b"{" for cell in inner.values()):
            return _of_columns(outer)
        if len(outer) >= fewest and "0" in outer:
            return list(map(children_of, outer.values()))
    return _listed(outer) if given == WHOLE or _is_history(outer) else None


def with_arrays(members: Members, given: str | None, path: str = "") -> Members:
    """With an array for each inner object that holds a history. A record with a time of its own has none."""
    if not given and any(is_time(name, own) for name, own in members.items()):
        return members
    objects = {name: children_of(own) for name, own in members.items() if opening(own) == b"{"}
    return members | {
        name: Raw(
            encode(
                _listed(own)
                if path + name == given or _is_history(own)
                else with_arrays(own, given, f"{path}{name}.")
            )
        )
        for name, own in objects.items()
    }


def _of_columns(columns: Members) -> Rows:
    rows: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        for index, cell in children_of(column).items():
            rows.setdefault(index, {})[name] = cell
    return list(map(_indexed, rows, rows.values()))


def _listed(members: Members) -> Rows:
    """An id stays with its record, since it may turn out to name a machine."""
    name = "time" if _is_instant(next(iter(members), "")) else "source_id"
    return [
        {name: index} | (children_of(own) if opening(own) == b"{" else {"value": own})
        for index, own in members.items()
    ]


def _indexed(index: str, row: dict[str, Any]) -> dict[str, Any]:
    return {"time": index} | row if _is_instant(index) else row


def _is_instant(index: str) -> bool:
    # Before 2001, a count of milliseconds is told from a serial number by its whole seconds.
    return is_epoch(number_in(index)) or bool(re.fullmatch("[0-9]{9}000", index)) or _is_date(index)


def _is_date(index: str) -> bool:
    return is_stamp(index) and re.search("[0-9]{4}", index) is not None


def _is_history(members: Members) -> bool:
    """Whether many members are called by stamps, or are records that each have another stamp."""
    some = dict(islice(members.items(), FEW_PARTS + 1))
    if len(some) <= FEW_PARTS or all(map(_is_instant, some)):
        return len(some) > FEW_PARTS
    records = [children_of(own) for own in some.values() if opening(own) == b"{"]
    stamps = {next((bytes(own[name]) for name in own if is_time(name, own[name])), b"") for own in records}
    if len(stamps - {b""}) < len(some):
        return False
    # The sensors of one machine may each have a value and a stamp, but are not called by long ids.
    return not any(map(hints.names_value, records[0])) or min(map(len, some)) >= _SHORTEST_ID
