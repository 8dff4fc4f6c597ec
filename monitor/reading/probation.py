"""Checks a live input's first records for machines or sensors that would be read as one."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.series import Split, lone_machines, other_machine
from bsimon.monitor.reading.driver import Driver
from bsimon.monitor.reading.interpreter import FoundKey

_RECORDS = 48
_MOST_ROWS = 50_000


class Probation:
    def __init__(self, fields: FieldsConfig, driver: Driver) -> None:
        self._fields, self._driver = fields, driver
        self._sample: Table | None = None
        self.is_over = False
        self._lone: dict[str, str] = {}
        """The columns that name a machine, and have had only this value."""

    def check(self, table: Table, one_writer: bool) -> None:
        """Before the table is read."""
        if self._lone and (name := other_machine(table, self._lone)):
            self._driver.use(
                Split((name,), "another machine has appeared"), FoundKey(nameless=self._lone[name])
            )
            self._lone = {}
        if self.is_over:
            return
        # Where streams are told apart already, one of them must not decide for the others.
        is_shared = (one_writer and table.complete) or not (self._fields.key or "key" in table.source)
        if is_shared and self._sample is None and "tag" not in table.source:
            self._driver.check_values(table)
        if (self._fields.key and not is_shared) or "tag" in table.source or table.labels:
            self.is_over = True
            return
        source = {name: own for name, own in table.source.items() if name in ("key", "time", "nested")}
        whole = replace(table, source=source)[:_MOST_ROWS]
        if self._sample:
            whole = replace(Table.join([self._sample, whole]), complete=False)
        # One topic may carry many machines, as from a radio receiver. Only the busiest is looked into.
        within = whole.source["key"].mode().sort()[0] if "key" in whole.source else None
        sample = whole if within is None else whole[np.flatnonzero(whole.source["key"] == within)]
        split = self._driver.split_of(sample)
        if split and (is_shared if split.names_sensors else not self._fields.key):
            self._driver.use(split, FoundKey(within=within))
        self.is_over = split is not None or len(whole) >= _RECORDS
        if self.is_over and not (split or self._fields.key or within is not None):
            self._lone = lone_machines(whole, self._fields)
        short = {
            name: own.str.head(200) if own.dtype == pl.String else own for name, own in whole.columns.items()
        }
        self._sample = None if self.is_over else replace(whole, columns=short)

    def state(self) -> list[Any]:
        own = self._sample
        parts = ({name: own.text(name) for name in own.columns}, own.source) if own else ()
        return [
            self.is_over,
            self._lone,
            [{name: column.to_list() for name, column in part.items()} for part in parts],
        ]

    def restore(self, state: list[Any]) -> None:
        self.is_over, self._lone, parts = state
        if parts:
            columns, source = (pl.DataFrame(part) for part in parts)
            self._sample = (
                replace(Table.of(columns), complete=False, source=source.to_dict()) if len(columns) else None
            )
