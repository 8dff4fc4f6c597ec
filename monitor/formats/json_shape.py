"""The keys of JSON records, and their flat names: `motor.phases.0`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

Path = tuple[str | int, ...]
Shape = tuple[tuple[Path, bool], ...]
"""Where some records have values, and whether any of those is something other than a number."""
_ANY_INDEX = 0
_SMALL_BYTES = 1 << 19


def leaves_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for step, child in value.items() if type(value) is dict else enumerate(value):
        if (kind := type(child)) is dict or kind is list:
            yield from leaves_of(child, (*path, step))
        elif child is not None:
            yield (*path, step), child


def flat_name(path: Path) -> str:
    return str(path[0]) if len(path) == 1 else ".".join(map(str, path))


def shape_of(records: Iterable[list[tuple[Path, Any]]]) -> Shape:
    shape: dict[Path, bool] = {}
    for leaves in records:
        for path, value in leaves:
            shape[path] = shape.get(path) or type(value) not in (int, float)
    return tuple(shape.items())


def read_shape(data: bytes, shape: Shape, as_text: Callable[[str], bool]) -> dict[str, pl.Series]:
    """A value of another type is null. Raises PolarsError for lines that are not JSON."""
    types, paths = _types(shape, as_text)
    frame = _frame(data, types)
    nodes: dict[Path, pl.Series] = {(key,): own for key, own in zip(types, frame.get_columns(), strict=True)}

    def column_at(path: Path) -> pl.Series:
        if path not in nodes:
            parent, step = column_at(path[:-1]), path[-1]
            if isinstance(step, int):
                return parent.list.get(step, null_on_oob=True)
            nodes.update({(*path[:-1], own.name): own for own in parent.struct.unnest().get_columns()})
        return nodes[path]

    return {name: column_at(path) for name, path in paths.items()}


def _frame(data: bytes, types: pl.Schema) -> pl.DataFrame:
    # Polars starts on an array in a tenth of the time, but refuses all of it for one value of another type.
    if len(data) < _SMALL_BYTES and b"[" not in data:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_json(b"[%b]" % data[:-1].replace(b"\n", b","), schema=types)
    return pl.read_ndjson(data, schema=types, ignore_errors=True)


@lru_cache(maxsize=64)
def _types(shape: Shape, as_text: Callable[[str], bool]) -> tuple[pl.Schema, dict[str, Path]]:
    """Also gives the paths that they cover. Of a number and an array in one place, the first counts."""
    kinds: dict[Path, type] = {}
    tree: dict[Any, Any] = {}
    paths: dict[str, Path] = {}
    for path, is_text in shape:
        *steps, last = general = tuple(step if isinstance(step, str) else _ANY_INDEX for step in path)
        below = enumerate([*map(type, path[1:]), float], 1)
        if all(kinds.setdefault(general[:depth], kind) is kind for depth, kind in below):
            node = tree
            for step in steps:
                node = node.setdefault(step, {})
            node[last] = node.get(last) or is_text or as_text(flat_name(path))
            paths.setdefault(flat_name(path), path)
    return pl.Schema({key: _type(node) for key, node in tree.items()}), paths


def _type(node: Any) -> pl.DataType:
    if not isinstance(node, dict):
        return pl.String() if node else pl.Float64()
    if _ANY_INDEX in node:
        return pl.List(_type(node[_ANY_INDEX]))
    return pl.Struct({key: _type(child) for key, child in node.items()})
