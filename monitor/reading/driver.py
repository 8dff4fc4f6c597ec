"""Tables to the rows that the engine takes. Files and live input both come through here."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.clock import WallClock
from bsimon.monitor.formats.readings import RawReadings, with_angles
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Angles, Schema
from bsimon.monitor.formats.stamps import TIME_OF_DAY, WALL_CLOCK
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.columns import with_features
from bsimon.monitor.inference.order import runs_forward
from bsimon.monitor.inference.schemas import Schemas
from bsimon.monitor.inference.series import Split, find_split, label_columns, telegraf_split
from bsimon.monitor.inference.values import USUAL_CODES, missing_codes, wrapping_angles
from bsimon.monitor.reading.interpreter import FoundKey, Interpreter

if TYPE_CHECKING:
    from bsimon.monitor.formats.joining import Joiner

GLANCE = 2000
"""Rows that are enough for a first look at a long sample."""


class Driver:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._given, self._report = fields, report
        self.interpreter = Interpreter(fields, report)
        self.found: dict[str, Any] = {}
        """The settings that a sample called for, but for the key."""
        self.angles: Angles = tuple((fields.angles or {}).items())
        self._clock = WallClock()
        self._joiner: Joiner | None = None

    def roles_of(self, sample: Table) -> Schema:
        """As the settings stand, so they are inferred anew once a split is in use."""
        return self.interpreter.schemas.roles_of(sample, self.interpreter.key_columns(sample))

    def check_values(self, sample: Table, roles: Schema) -> None:
        """Looks for codes that stand for missing readings, for angles, and at dates such as 250317."""
        fields, key = self.interpreter.fields, self.interpreter.key_columns(sample)
        schema = with_features(roles, sample, fields, key, Report())
        features = schema.features
        if schema.time_format and not schema.is_doubtful and schema.date_order != fields.date_order:
            self._settle(date_order=schema.date_order)  # A stream's first records may all be of one day.
        if fields.missing is None and (codes := missing_codes(sample, features)) != USUAL_CODES:
            self._settle(missing=codes)
        if fields.angles is None and not sample.angles and (angles := wrapping_angles(sample, features)):
            self._note_angles(tuple(angles.items()))

    def may_split(self, sample: Table, roles: Schema) -> bool:
        """Whether some column looks as if it could name machines or sensors."""
        return _is_likely(sample, self._candidates(sample, roles))

    def _candidates(self, sample: Table, roles: Schema) -> dict[str, bool]:
        fields, key = self.interpreter.fields, self.interpreter.key_columns(sample)
        named = (*fields.ignore, *fields.context, *(fields.features or ()))
        taken = {*key, *roles.time_columns, *roles.tag, roles.value, roles.state}
        taken.update(names.find_all(named, sample.columns, sample.complete)[0])
        return {} if fields.key == NO_COLUMN else label_columns(sample, taken)

    def split_of(self, sample: Table, roles: Schema) -> Split | None:
        """The columns that tell apart machines or sensors which would be read as one."""
        fields, texts = self.interpreter.fields, self._candidates(sample, roles)
        if not texts:
            return None
        if not fields.key and (split := telegraf_split(sample)):
            return split
        trial = self.interpreter.trial()
        if roles.time and not _is_likely(sample, texts) and len(sample) > 2 * GLANCE:
            # Only stamps that clash could make a key of these numbers, and a glance shows whether any do.
            rows = np.append(np.arange(GLANCE), np.linspace(GLANCE, len(sample) - 1, GLANCE, dtype=int))
            if all(map(runs_forward, trial.read(sample[rows], one_writer=False, values=False))):
                return None
        if all(sample.columns[name].n_unique() == 1 for name in texts):
            return None
        readings = max(trial.read(sample, one_writer=False, values=False), key=len, default=None)
        if readings is None or trial.schema is None:
            return None
        split = find_split(sample, trial.schema, readings, texts, keyed=bool(fields.key))
        if split and split.names_sensors:
            is_allowed = not (fields.tag or "tag" in sample.source)
            return split._replace(columns=(*split.columns, *trial.schema.tag), names_sensors=is_allowed)
        return split

    def use(self, split: Split, key: FoundKey | None = None) -> None:
        if split.names_sensors:
            self._settle(tag=",".join(split.columns))
            return
        self.interpreter.key = replace(key or self.interpreter.key, columns=split.columns)
        self._settle()
        self._report.note(
            f"There is a stream for each value of {names.listed(split.columns)}, since {split.reason}; "
            f"{setting('fields.key', NO_COLUMN)} takes all rows as one machine's."
        )
        if key and key.nameless:
            self._report.note(f"The stream of {quote(key.nameless)} goes on without a name.")

    def read_again(self, table: Table, streams: tuple[str, ...]) -> Batch:
        """All the records that these streams have had. The bad ones were reported the first time."""
        for stream in streams if self._joiner else ():
            self._joining().forget(stream)
        self.interpreter.report = Report()
        try:
            parts = self.readings(table, one_writer=table.complete)
        finally:
            self.interpreter.report = self._report
        batches = [batch for part in parts for batch in self.rows(self.in_utc(part))]
        return replace(Batch.join(batches), replaces=streams)

    def _settle(self, **found: Any) -> None:
        self.found |= found
        self.interpreter.fields = fields = self._given.model_copy(update=self.found)
        self.interpreter.schemas = Schemas(fields, self._report)

    def _note_angles(self, angles: Angles) -> None:
        self.angles = angles
        advice = f"{setting('fields.angles', NO_COLUMN)} takes the plain number"
        for name, _ in angles:
            self._report.note(f"{quote(name)} is an angle, and is watched as its cosine and sine; {advice}.")

    def readings(self, table: Table, one_writer: bool) -> list[RawReadings]:
        if (
            table.angles
            and table.angles != self.angles
            and self._given.angles is None
            and "angles" not in self.found
        ):
            self._note_angles(table.angles)
        return self.interpreter.read(table, one_writer)

    def in_utc(self, readings: RawReadings) -> RawReadings:
        """The readings must come in the order of their clocks."""
        times, zone = readings.batch.times, self._given.timezone
        if times is None or not readings.clocks.any():
            return readings
        if (daily := readings.clocks == TIME_OF_DAY).any():
            times = times.copy()
            times[daily] = self._clock.count_days(times[daily], readings[daily].series)
        if zone and zone != "UTC" and (local := readings.clocks == WALL_CLOCK).any():
            times = np.where(local, self._clock.to_utc(times, ZoneInfo(zone), readings.series), times)
        return replace(readings, batch=replace(readings.batch, times=times))

    def rows(self, readings: RawReadings) -> Iterator[Batch]:
        if readings.tags is None:
            return self._finished([readings.batch])
        if (times := readings.batch.times) is None:
            raise UserError(
                f"single readings are joined by their time; name its column with {setting('fields.time')}"
            )
        if readings.nested.any():  # A record may hold a series for each sensor.
            readings = readings[order := np.lexsort((times * readings.nested, readings.numbers))]
            times = times[order]
        return self._finished(self._joining().join(readings, times))

    def flush(self) -> Iterator[Batch]:
        """The rows that are still being joined."""
        return self._finished(self._joiner.flush() if self._joiner else ())

    def _finished(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return (with_angles(batch, self.angles) if self.angles else batch for batch in batches if len(batch))

    def _joining(self) -> "Joiner":
        from bsimon.monitor.formats.joining import Joiner  # Compiled, and most tables do without it.

        self._joiner = self._joiner or Joiner(self._given, self._report)
        return self._joiner

    def state(self) -> dict[str, Any]:
        own = self.interpreter
        return {
            "found": msgspec.to_builtins([self.found, own.key, self.angles]),
            "schemas": own.schemas.state(),
            "dates": [dict(own.dates.orders), own.dates.common],
            "open_keys": sorted(own.open_keys),
            "clock": self._clock.state(),
            "joiner": self._joiner and self._joiner.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        own = self.interpreter
        found, own.key, self.angles = msgspec.convert(state["found"], tuple[dict[str, Any], FoundKey, Angles])
        self._settle(
            **{name: tuple(value) if isinstance(value, list) else value for name, value in found.items()}
        )
        own.schemas.restore(state["schemas"])
        (own.dates.orders, own.dates.common), own.open_keys = state["dates"], frozenset(state["open_keys"])
        self._clock.restore(state["clock"])
        if state["joiner"]:
            self._joining().restore(state["joiner"])


def _is_likely(sample: Table, texts: dict[str, bool]) -> bool:
    return any(
        is_text
        or hints.names_equipment(name)
        or (hints.names_index(name) and sample.columns[name].head(GLANCE).is_duplicated().any())
        for name, is_text in texts.items()
    )


def packed(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Neighbours joined, as far as they are alike and make a table with few empty places."""
    group: list[Batch] = []
    features: set[str] = set()
    rows = cells = 0
    for batch in batches:
        filled = int(np.count_nonzero(~np.isnan(batch.values)))
        rows, cells = rows + len(batch), cells + filled
        features.update(batch.features)
        is_alike = bool(group) and _form(group[0]) == _form(batch)
        if group and not (is_alike and limits.is_dense(rows * len(features), cells)):
            yield Batch.join(group) if len(group) > 1 else group[0]
            group, features, rows, cells = [], set(batch.features), len(batch), filled
        group.append(batch)
    if group:
        yield Batch.join(group) if len(group) > 1 else group[0]


def _form(batch: Batch) -> tuple[object, ...]:
    return batch.times is None, not batch.states, batch.replaces
