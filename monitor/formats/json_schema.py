"""The keys that JSON records have shown so far, and their flat names: `motor.phases.0`."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import polars as pl

from bsimon.monitor.formats import limits

Path = tuple[str | int, ...]
_ANY_INDEX = 0


class TooManyColumnsError(Exception):
    pass


class JsonSchema:
    def __init__(self, as_text: Callable[[str], bool]) -> None:
        self._as_text = as_text
        self.leaves: dict[Path, bool] = {}
        """In order of appearance, and whether each has held anything but numbers."""
        self._tree: dict[Any, Any] = {}
        """Objects and arrays are dicts, arrays with the one key 0; a leaf is True if it is read as text."""
        self._dtypes: pl.Schema | None = None

    def learn(self, record: dict[str, Any]) -> bool:
        """Take in a record's keys. Returns whether records must now be read differently."""
        found = {
            path: type(value) not in (int, float, type(None))
            for path, value in _leaves(record, ())
            if value is not None or not self.leaves
        }
        news = {path: text for path, text in found.items() if self.leaves.get(path, -1) < text}
        if len(self.leaves) + sum(path not in self.leaves for path in news) > limits.COLUMNS:
            raise TooManyColumnsError
        return sum(self.add(path, text) for path, text in news.items()) > 0

    def add(self, path: Path, text: bool) -> bool:
        """Add a leaf, unless its place is known as another kind of thing: the first kind stands."""
        steps = [step if isinstance(step, str) else _ANY_INDEX for step in path]
        node = self._tree
        for step, following in pairwise(steps):
            node = node.setdefault(step, {})
            if not isinstance(node, dict) or (node and (_ANY_INDEX in node) != (following == _ANY_INDEX)):
                return False
        if isinstance(node.get(steps[-1]), dict):
            return False
        node[steps[-1]] = node.get(steps[-1], False) or text or self._as_text(_name(path))
        self.leaves[path] = text
        self._dtypes = None
        return True

    @property
    def dtypes(self) -> pl.Schema:
        if self._dtypes is None:
            self._dtypes = pl.Schema({key: _dtype(node) for key, node in self._tree.items()})
        return self._dtypes

    def flatten(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        nodes: dict[Path, pl.Series] = {
            (key,): column for key, column in zip(self._tree, frame.get_columns(), strict=True)
        }

        def column_at(path: Path) -> pl.Series:
            if path not in nodes:
                parent, step = column_at(path[:-1]), path[-1]
                if isinstance(step, str):
                    fields = parent.struct.unnest().get_columns()
                    nodes.update({(*path[:-1], field.name): field for field in fields})
                else:
                    nodes[path] = parent.list.get(step, null_on_oob=True)
            return nodes[path]

        columns: dict[str, pl.Series] = {}
        for path in self.leaves:
            name, column = _name(path), column_at(path)
            # {"a.b": 1} and {"a": {"b": 1}} are the same reading.
            columns[name] = columns[name].fill_null(column) if name in columns else column
        return columns


def _name(path: Path) -> str:
    return str(path[0]) if len(path) == 1 else ".".join(map(str, path))


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for step, child in (
            value.items() if isinstance(value, dict) else enumerate(value[: limits.COLUMNS + 1])
        ):
            yield from _leaves(child, (*path, step))
    else:
        yield path, value


def _dtype(node: Any) -> pl.DataType:
    if not isinstance(node, dict):
        return pl.String() if node else pl.Float64()
    if _ANY_INDEX in node:
        return pl.List(_dtype(node[_ANY_INDEX]))
    return pl.Struct({key: _dtype(child) for key, child in node.items()})
