"""The keys of some JSON records that Polars can read together, and their flat names: `motor.phases.0`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

Path = tuple[str | int, ...]
Leaves = tuple[tuple[Path, bool], ...]
"""Where a record has values, and whether each is something other than a number."""
_ANY_INDEX = 0
_ROOM = 64
_SMALL_BYTES = 1 << 19


def leaves_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, bool]]:
    for step, child in value.items() if type(value) is dict else enumerate(value):
        if (kind := type(child)) is dict or kind is list:
            yield from leaves_of(child, (*path, step))
        elif child is not None:
            yield (*path, step), kind is not float and kind is not int


class Shape:
    def __init__(self) -> None:
        self.leaves: dict[Path, bool] = {}
        self._kinds: dict[Path, type] = {}
        """What follows each path: the name of a member, an index, or nothing."""

    def add(self, leaves: Leaves) -> bool:
        """Take in a record, unless it has an array where others have a number, or little in common."""
        news = [path for path, _ in leaves if path not in self.leaves]
        if self.leaves and len(self.leaves) + len(news) > max(_ROOM, 2 * min(len(leaves), len(self.leaves))):
            return False
        kinds = {kind for path in news for kind in _kinds(path)}
        if any(self._kinds.get(path, kind) is not kind for path, kind in kinds):
            return False
        self._kinds.update(kinds)
        self.leaves |= {path: text or self.leaves.get(path, False) for path, text in leaves}
        return True

    def read(self, data: bytes, as_text: Callable[[str], bool]) -> dict[str, pl.Series]:
        """Raises PolarsError for lines that are not JSON."""
        types = _types(tuple(self.leaves.items()), as_text)
        frame = _frame(data, types)
        nodes: dict[Path, pl.Series] = {
            (key,): own for key, own in zip(types, frame.get_columns(), strict=True)
        }

        def column_at(path: Path) -> pl.Series:
            if path not in nodes:
                parent, step = column_at(path[:-1]), path[-1]
                if isinstance(step, int):
                    return parent.list.get(step, null_on_oob=True)
                nodes.update({(*path[:-1], own.name): own for own in parent.struct.unnest().get_columns()})
            return nodes[path]

        columns: dict[str, pl.Series] = {}
        for path in self.leaves:
            name, column = _name(path), column_at(path)
            # {"a.b": 1} and {"a": {"b": 1}} are the same reading.
            columns[name] = columns[name].fill_null(column) if name in columns else column
        return columns


def _frame(data: bytes, types: pl.Schema) -> pl.DataFrame:
    # Polars starts on an array in a tenth of the time, but refuses all of it for one value of another type.
    if len(data) < _SMALL_BYTES and b"[" not in data:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_json(b"[%b]" % data[:-1].replace(b"\n", b","), schema=types)
    return pl.read_ndjson(data, schema=types, ignore_errors=True)


def is_regular(leaves: Leaves) -> bool:
    """Whether the elements of each array are of one kind. Polars cannot read `[1, {"a": 2}]`."""
    kinds = {kind for path, _ in leaves if len(path) > 1 for kind in _kinds(path)}
    return len(dict(kinds)) == len(kinds)


def with_keyed_arrays(value: Any) -> Any:
    """With each array as an object whose members are called 0, 1, 2. The flat names stay the same."""
    members = value.items() if type(value) is dict else enumerate(value)
    return {str(step): with_keyed_arrays(own) if type(own) in (dict, list) else own for step, own in members}


@lru_cache(maxsize=4096)
def _kinds(path: Path) -> list[tuple[Path, type]]:
    return [(_general(path[:at]), kind) for at, kind in enumerate([*map(type, path[1:]), float], 1)]


def _general(path: Path) -> Path:
    return tuple(step if isinstance(step, str) else _ANY_INDEX for step in path)


def _name(path: Path) -> str:
    return str(path[0]) if len(path) == 1 else ".".join(map(str, path))


@lru_cache(maxsize=64)
def _types(leaves: Leaves, as_text: Callable[[str], bool]) -> pl.Schema:
    tree: dict[Any, Any] = {}
    for path, text in leaves:
        node, (*steps, last) = tree, _general(path)
        for step in steps:
            node = node.setdefault(step, {})
        node[last] = node.get(last) or text or as_text(_name(path))
    return pl.Schema({key: _type(node) for key, node in tree.items()})


def _type(node: Any) -> pl.DataType:
    if not isinstance(node, dict):
        return pl.String() if node else pl.Float64()
    if _ANY_INDEX in node:
        return pl.List(_type(node[_ANY_INDEX]))
    return pl.Struct({key: _type(child) for key, child in node.items()})
