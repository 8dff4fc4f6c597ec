"""Checks a live input's first records for machines or sensors that would be read as one.

Each record is answered as it comes. So when a later one shows a mistake, the earlier ones are read again.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.series import Split, lone_machines, other_machine
from bsimon.monitor.reading.driver import Driver
from bsimon.monitor.reading.interpreter import FoundKey

_RECORDS = 48
_CELLS = 1 << 16
_RECORDS_IN_DOUBT = 1000
"""Where a column might yet name machines: a fleet's first round may be long, and one machine may be early."""
_MOST_ROWS = 50_000
_CHARACTERS = limits.KEY_CHARACTERS + 1
_GROWTH = 1.25
"""By which the sample grows from one look to the next."""


class Probation:
    def __init__(self, fields: FieldsConfig, driver: Driver) -> None:
        self._fields, self._driver = fields, driver
        self._sample: list[Table] = []
        self.is_over = False
        self.lone: dict[str, str] = {}
        """The columns that name a machine, and have had only this value."""

    def check(self, table: Table, one_writer: bool) -> Batch | None:
        """Before the table is read. Returns the earlier rows, if they must now be read in another way."""
        newcomer = other_machine(table, self.lone)
        if self.is_over:
            if newcomer:
                key, self.lone = FoundKey(nameless=self.lone[newcomer]), {}
                self._driver.use(Split((newcomer,), "another machine has appeared"), key)
            return None
        # Where streams are told apart already, one of them must not decide for the others.
        is_shared = (one_writer and table.complete) or not (self._fields.key or "key" in table.source)
        if is_shared and not self._sample and "tag" not in table.source:
            self._driver.check_values(table, self._driver.roles_of(table))
        if (self._fields.key and not is_shared) or "tag" in table.source or table.labels:
            self.is_over, self._sample = True, []
            return None
        before = sum(map(len, self._sample))
        self._sample.append(_shortened(table) if len(table) < _RECORDS_IN_DOUBT else table[:_MOST_ROWS])
        is_due = not before or _looks(before + len(table)) > _looks(before)
        return self._look(table, before, is_shared) if is_due or newcomer else None

    def _look(self, table: Table, before: int, is_shared: bool) -> Batch | None:
        own = Table.join(self._sample)
        complete = table.complete and list(table.columns) == list(own.columns)
        whole = replace(table, columns=own.columns, numbers=own.numbers, source=own.source, complete=complete)
        # One topic may carry many machines, as from a radio receiver. Only the busiest is looked into.
        within = whole.source["key"].mode().sort()[0] if "key" in whole.source else None
        rows = np.arange(len(whole)) if within is None else np.flatnonzero(whole.source["key"] == within)
        sample = whole if within is None else whole[rows]
        split = self._driver.split_of(sample, roles := self._driver.roles_of(sample))
        is_keyed = self._fields.key or within is not None or (split and not split.names_sensors)
        self.lone = {} if is_keyed else lone_machines(whole, self._fields)
        has_room = len(whole) < _RECORDS_IN_DOUBT and len(whole) * len(whole.columns) < _CELLS
        self.is_over = split is not None or not (
            len(whole) < _RECORDS or (has_room and self._driver.may_split(sample, roles))
        )
        self._sample = [] if self.is_over else [whole]
        if not (split and (is_shared if split.names_sensors else not self._fields.key)):
            return None
        earlier = whole[rows[rows < before]]
        mixed = self._driver.interpreter.keys(earlier) if before else None
        if not split.names_sensors and "tags.*" not in split.columns:
            # A machine that is alone so far may get company, and by then the key is settled.
            split = split._replace(columns=(*lone_machines(sample, self._fields), *split.columns))
        self._driver.use(split, FoundKey(within=within))
        return self._driver.read_again(earlier, mixed.names if mixed else ("",)) if len(earlier) else None

    def state(self) -> list[Any]:
        own = Table.join(self._sample) if self._sample else None
        parts = (own.columns, own.source) if own else ()
        cells = [{name: _plain(column) for name, column in part.items()} for part in parts]
        return [self.is_over, self.lone, cells]

    def restore(self, state: list[Any]) -> None:
        self.is_over, self.lone, parts = state
        if parts and parts[0]:
            columns, source = map(pl.DataFrame, parts)
            self._sample = [replace(Table.of(columns), source=source.to_dict())]


def _shortened(table: Table) -> Table:
    """With as much of each cell as may be a key."""
    texts = {name: own for name, own in table.columns.items() if own.dtype == pl.String}
    long = {
        name: own.str.head(_CHARACTERS) for name, own in texts.items() if own.estimated_size() > _CHARACTERS
    }
    return replace(table, columns=table.columns | long)


def _looks(records: int) -> int:
    return int(math.log(records, _GROWTH))


def _plain(column: pl.Series) -> list[Any]:
    is_plain = column.dtype in (pl.Float64, pl.Int64, pl.Boolean)
    return (column if is_plain else column.cast(pl.String)).to_list()
