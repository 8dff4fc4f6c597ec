"""Which schema each record is read by: that of its header, or of most of its stream's first records."""

import weakref
from collections.abc import Collection, Iterator
from itertools import islice, repeat
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import Labels, groups_of
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.columns import announce, infer_roles, with_features
from bsimon.monitor.inference.compact import is_compact
from bsimon.monitor.inference.kinds import Kind, is_epoch, is_mostly, kind_of, number_in, some_cells

VOTES = 24
_REMEMBERED = 256
_CHOICE, _LEAD, _SEEN = range(3)


def keep_newest(memory: dict[Any, Any], most: int = limits.STREAMS) -> None:
    if len(memory) > most:
        for key in list(islice(memory, len(memory) - most + most // 10)):
            del memory[key]


class Schemas:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._fields, self._report = fields, report
        self._headers: dict[tuple[str, ...], Schema] = {}
        """Those that have brought a row. Until then nothing is binding."""
        self._announced: set[Schema] = set()
        self._last: tuple[weakref.ref[Table], Collection[str], Schema] | None = None
        self._forget_streams()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}  # A weak reference cannot be pickled.

    def _forget_streams(self) -> None:
        self._streams: dict[str, int] = {}
        self._tallies = np.zeros((3, 0), np.int64)
        """For each stream: the roles that lead, by how many records, and how many have voted."""
        self._roles = {Schema(): 0}
        self._inferred: dict[Any, Any] = {}

    def roles_of(self, table: Table, key: Collection[str]) -> Schema:
        """A table that was examined is often the next to be read, so the last answer is kept."""
        if not (self._last and self._last[0]() is table and self._last[1] == key):
            self._last = weakref.ref(table), key, infer_roles(table, self._fields, key)
        return self._last[2]

    def assign(
        self, table: Table, key: Collection[str], streams: Labels
    ) -> Iterator[tuple[Schema, Ints | None]]:
        """Each schema, and the rows that it is for: None if all."""
        columns = tuple(table.columns)
        if table.complete:
            if (schema := self._headers.get(columns)) is None:
                schema = with_features(self.roles_of(table, key), table, self._fields, key, self._report)
            yield schema, None
            return
        slots = self._slots(streams.names)
        if (self._tallies[_SEEN, slots] < VOTES).any():
            self._vote(table, key, np.append(slots, -1)[streams.codes])
        choices = self._tallies[_CHOICE, slots].tolist() or [self._choice_for(table, key)]
        for choice in (distinct := dict.fromkeys(choices)):
            if (choice, columns) not in self._inferred:
                roles = next(islice(self._roles, choice, None))
                self._inferred[choice, columns] = with_features(roles, table, self._fields, key, self._report)
            rows = np.flatnonzero(np.array(choices)[streams.codes] == choice) if len(distinct) > 1 else None
            yield self._inferred[choice, columns], rows
        keep_newest(self._inferred, _REMEMBERED)

    def confirm(self, schema: Schema, table: Table) -> None:
        """The schema has brought a row."""
        if table.complete and (columns := tuple(table.columns)) not in self._headers:
            keep_newest(self._headers, _REMEMBERED)
            self._headers[columns] = schema
        elif table.complete or schema in self._announced or len(self._announced) > _REMEMBERED:
            return
        self._announced.add(schema)
        announce(schema, table, self._fields, self._report)

    def _slots(self, names: tuple[str, ...]) -> Ints:
        slots = np.fromiter(map(self._streams.get, names, repeat(-1)), np.int64, len(names))
        if (slots < 0).any():
            if max(len(self._streams), len(self._roles)) > limits.STREAMS:
                self._forget_streams()
            known = self._streams
            slots = np.array([known.setdefault(name[: limits.KEY_CHARACTERS], len(known)) for name in names])
            if len(known) > self._tallies.shape[1]:
                self._tallies = np.hstack([self._tallies, np.zeros((3, len(known)), np.int64)])
        return slots

    def _vote(self, table: Table, key: Collection[str], slots: Ints) -> None:
        """Boyer and Moore's majority vote. In a tie the later wins, so an odd first record costs nothing."""
        tallies = self._tallies
        rows = np.flatnonzero((slots >= 0) & (tallies[_SEEN, slots] < VOTES))
        if len(rows) > VOTES:
            rows = rows[np.argsort(slots[rows], kind="stable")]
            rows = np.sort(rows[np.arange(len(rows)) - np.searchsorted(slots[rows], slots[rows]) < VOTES])
        sample = table if len(rows) == len(table) else table[rows]
        for own in self._forms(sample, key):
            vote = self._choice_for(sample if len(own) == len(sample) else sample[own], key)
            voters, counts = np.unique(slots[rows[own]], return_counts=True)
            leads = tallies[_LEAD, voters] + np.where(tallies[_CHOICE, voters] == vote, counts, -counts)
            tallies[_CHOICE, voters[leads <= 0]] = vote
            tallies[_LEAD, voters] = np.abs(leads)
            tallies[_SEEN, voters] += counts

    def _choice_for(self, alike: Table, key: Collection[str]) -> int:
        """Of records with the same keys. Many streams send the same kinds of cells, so it is remembered."""
        cells = [
            column[at] for column in alike.columns.values() if column.dtype == pl.String for at in (0, -1)
        ]
        looks = (*alike.columns, *alike.source, *map(_look, cells))
        if looks not in self._inferred:
            self._inferred[looks] = self._roles.setdefault(
                infer_roles(alike, self._fields, key), len(self._roles)
            )
        return int(self._inferred[looks])

    def _forms(self, sample: Table, key: Collection[str]) -> list[Ints]:
        """The records that have something to watch, grouped by which of the keys that matter they have."""
        marks: list[Flags] = []
        is_read = False
        has_reading, has_say = np.zeros((2, len(sample)), np.bool_)
        for name, column in sample.columns.items():
            if name in key:
                continue
            is_stamp = (
                column.has_nulls() and column.dtype == pl.String and is_mostly(Kind.STAMP, some_cells(column))
            )
            if is_stamp or hints.hints_at_time(name) or hints.names_tag(name) or hints.names_value(name):
                marks.append(column.is_not_null().to_numpy() if column.has_nulls() else np.ones_like(has_say))
                has_say |= marks[-1] & hints.names_value(name)
            elif not is_read:
                has_reading |= ~np.isnan(to_numbers(column, sample.decimal)[0])
                is_read = bool(has_reading.all())
        has_say |= has_reading | bool(self._fields.state or self._fields.features or "tag" in sample.source)
        rows, forms = np.flatnonzero(has_say), np.packbits([has_reading, *marks], axis=0)[:, has_say]
        if (forms == forms[:, :1]).all():
            return [rows] if len(rows) else []
        codes = np.unique(forms, axis=1, return_inverse=True)[1].ravel()
        groups = [rows[own] for own in groups_of(codes)]
        return sorted(sorted(groups, key=len)[-limits.SHAPES :], key=lambda own: own[-1])

    def state(self) -> dict[str, Any]:
        known = msgspec.to_builtins({"headers": list(self._headers.items()), "roles": list(self._roles)})
        return {
            **known,
            "streams": list(self._streams),
            "tallies": self._tallies[:, : len(self._streams)].tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._headers = dict(msgspec.convert(state["headers"], list[tuple[tuple[str, ...], Schema]]))
        self._roles = {own: place for place, own in enumerate(msgspec.convert(state["roles"], list[Schema]))}
        self._streams = {name: place for place, name in enumerate(state["streams"])}
        self._tallies = np.array(state["tallies"], np.int64)


def _look(cell: str | None) -> tuple[object, ...]:
    """As much of a cell as bears on the role of its column."""
    kind = kind_of(cell := cell or "")
    return kind, is_epoch(number_in(cell)), ":" in cell[:8], is_compact(cell) and cell[:6]
