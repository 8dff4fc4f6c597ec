"""The tables of a finished recording to rows, in order of time. A reading that cannot be right is refused."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.breaks import passed_on
from bsimon.monitor.formats.readings import RawReadings
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.stamps import DAY
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.order import is_newest_first, wrap_of
from bsimon.monitor.inference.sections import TITLE
from bsimon.monitor.inference.series import Split, is_machine, label_columns, lone_machines, other_machine
from bsimon.monitor.reading.driver import GLANCE, Driver, packed
from bsimon.monitor.reading.interpreter import Interpreter
from bsimon.monitor.reading.zones import written_offsets

SAMPLE_CELLS = 1 << 21
_ROWS = 1 << 16
"""In each batch of a file that had to be read whole."""
_OUTLINE = 100
"""Stamps that are kept of each table, to see at the end in what order they came."""
_FEW = 10
Ending = Callable[[], list[Table]]
"""Gives the last records of a recording, if they can be had before the rest."""


class Recording:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self.fields, self._report = fields, report
        self.driver = Driver(fields, report)
        self.split: Split | None = None
        self._records, self._is_json = 0, False
        self._seen: dict[str, None] = {}
        self._is_longer = False
        """Whether more may follow the sample."""
        self._last: RawReadings | None = None
        self._began_untitled = False
        self._offsets: list[tuple[int, int]] = []

    def batches(self, tables: Iterable[Table], ending: Ending = list) -> Iterator[Batch]:
        rows = 0
        for batch in self._in_order(iter(tables), ending):
            rows += len(batch)
            yield self._reported(batch)
        self._check_rows(rows)
        self.check_skipped()
        self._check_names_were_seen()
        if (rest := self._reported(NO_ROWS)).rejections or rest.notes:
            yield rest

    def sample(self, tables: Iterator[Table]) -> list[Table]:
        """The first tables, examined."""
        sample: list[Table] = []
        cells = 0
        while cells < SAMPLE_CELLS and (table := next(tables, None)) is not None:
            sample.append(table)
            cells += len(table) * len(table.columns)
        self._is_longer = cells >= SAMPLE_CELLS
        if self._is_longer or len(sample) > 1:
            self._look_ahead(sample, tables)
        if sample:
            # Tables of other machines' own sensors would make the sample mostly gaps.
            known = sample[0].columns.keys()
            self.examine(Table.join([own for own in sample if own.complete or own.columns.keys() <= known]))
        return sample

    def _look_ahead(self, sample: list[Table], tables: Iterator[Table]) -> None:
        """Extends the sample until a date shows if the day or month is first, or to a long table's end."""
        trial, tried = Interpreter(self.fields, Report()), 0
        trial.read(sample[0][:GLANCE], one_writer=True, values=False)
        while trial.doubt and not trial.dates.common and tried < len(sample):
            trial.read(sample[tried], one_writer=True, values=False)
            if (tried := tried + 1) == len(sample):
                sample += islice(tables, 1)
        if trial.schema and trial.schema.value:
            sample += tables
        self.driver.interpreter.dates.common = trial.dates.common

    def examine(self, sample: Table) -> None:
        roles = self.driver.roles_of(sample)
        for _ in range(2):  # Sensors, and then machines.
            if split := self.driver.split_of(sample, roles):
                if not split.names_sensors and self.fields.key:
                    raise self._merges(split)
                self.driver.use(split)
                roles = self.driver.roles_of(sample)
            if not (split and split.names_sensors):
                self.split = split
                break
        self.driver.check_values(sample, roles)

    def readings(self, tables: Iterable[Table]) -> Iterator[RawReadings]:
        for table in tables:
            parts = self.driver.readings(table, one_writer=True)
            if table.complete and parts:
                if self._last and _is_another_table(parts[0], self._last):
                    self._report.note(f"Left out another table, of {names.listed(table.columns)}.")
                    continue
                self._check_title(table, parts)
                self._last = parts[0]
            if doubt := self.driver.interpreter.doubt:
                raise UserError(doubt)
            if table.complete and not self._seen and not any(part.tags for part in parts):
                _check_names("ignore", self.fields.ignore, table.columns)
            tags = (part.tags.names for part in parts if part.tags)
            self._seen |= dict.fromkeys(chain(table.columns, *tags))
            self._records, self._is_json = self._records + sum(map(len, parts)), not table.complete
            for part in parts:
                self._offsets += written_offsets(table, self.driver.interpreter.schema, part)
            yield from parts

    def _check_title(self, table: Table, parts: list[RawReadings]) -> None:
        """A second title may come too far down for the rows under the first to be given theirs."""
        if TITLE not in table.labels:
            self._began_untitled = True
        elif self._began_untitled and self._last and self.fields.key != NO_COLUMN:
            is_key = TITLE in self.driver.interpreter.key.columns
            is_named = is_machine(TITLE, True, table.columns[TITLE].unique().to_list())
            if is_key or is_named or _times(parts).min() < _times([self._last]).max():
                raise self._merges(Split((TITLE,), "another series begins under a second title"))

    def _check_rows(self, rows: int) -> None:
        if not rows:
            worst = max(self._report.take()[0], key=lambda own: own.count, default=None)
            empty = f"none of its {self._records:,} records has a number for its value"
            cause = worst.example if worst else empty if self._records else None
            raise UserError(f"no row can be used; {cause}" if cause else "there are no rows")
        if rows == 1 and self._records > 4 * _FEW:
            advice = f"check {setting('fields.time')} and {setting('fields.tag')}"
            raise UserError(f"its {self._records:,} records make a single row; {advice}")
        if rows == 1 and self._is_json and len(self._seen) > 5 * _FEW:
            advice = (
                f"{setting('format.records')} gives the path to the records, or . if its members are those"
            )
            raise UserError(f"it is a single row of {len(self._seen):,} values; {advice}")

    def check_skipped(self) -> None:
        """Records without a reading do not count, since a sensor may well report less often than the rest."""
        skipped, (_, example) = self._report.faults, self._report.worst
        if skipped > max(self._records, _FEW) and self._records:
            raise UserError(
                f"{skipped:,} of {skipped + self._records:,} records cannot be read, such as {example}"
            )

    def _in_order(self, tables: Iterator[Table], ending: Ending) -> Iterator[Batch]:
        sample = self.sample(tables)
        parts = list(self.readings(sample))
        rest = self._watched(sample, _times(parts[-1:])[-1], tables)
        self.check_skipped()
        if not (parts := parts or list(islice(rest, 1))):
            return
        first, times = max(parts, key=len), _times(parts)
        if is_newest_first(first):
            parts = self._reversed([*parts, *rest])
        elif (
            first.tags is None
            and (
                times[-1] < times[0]
                or (self._is_longer and wrap_of(np.append(times, self._last_time(ending()))))
            )
            and (at := wrap_of(_times(parts := [*parts, *rest])))
        ):
            self._report.note("The log has wrapped round, and is read from its oldest row.")
            whole = RawReadings.join(parts)
            parts = [whole[at:], whole[:at]]
        long, outline = [], []
        for part in map(self.driver.in_utc, chain(parts, rest)):
            if part.tags:
                long.append(part)
            else:
                outline.append(
                    (own := _times([part]))[np.arange(_OUTLINE) * (len(own) - 1) // (_OUTLINE - 1)]
                )
                yield from self.driver.rows(part)
        if len(outline) > len(parts) and wrap_of(np.concatenate(outline)):
            raise UserError(
                "the log has wrapped round, too far down to be put in order; give it as a plain file"
            )
        if long:
            whole = RawReadings.join(long).by_time()  # Exports often go sensor by sensor.
            for start in range(0, len(whole), _ROWS):
                yield from packed(self.driver.rows(whole[start : start + _ROWS]))
        yield from packed(self.driver.flush())

    def _last_time(self, ending: list[Table]) -> Ints:
        """None or one."""
        trial = self.driver.interpreter.trial()
        with suppress(UserError):
            if parts := [
                part for table in ending for part in trial.read(table, one_writer=True, values=False)
            ]:
                return _times(parts)[-1:]
        return np.zeros(0, np.int64)

    def _reversed(self, parts: list[RawReadings]) -> list[RawReadings]:
        schema, times = self.driver.interpreter.schema, _times(parts)
        if schema and self.fields.time is None and not parts[0].clocks.any() and times.max() < 3650 * DAY:
            raise UserError(
                f"the numbers in {quote(schema.time[0])} fall. If they count down, say "
                f"{setting('fields.time', 'none')}; if the file is sorted newest first, name them with "
                f"{setting('fields.time')}"
            )
        self._report.note("The file is sorted newest first, and is read from its end.")
        parts = [part[::-1] for part in parts[::-1]]
        if any(part.batch.breaks is not None for part in parts):
            whole = RawReadings.join(parts)
            breaks = None if whole.batch.breaks is None else passed_on(whole.batch.breaks, whole.series.codes)
            return [replace(whole, batch=replace(whole.batch, breaks=breaks))]
        return parts

    def _watched(self, sample: list[Table], last: int, tables: Iterator[Table]) -> Iterator[RawReadings]:
        """What follows the sample, as long as it shows no machine that the sample did not.

        `last` is the sample's last stamp.
        """
        if not self._is_longer or self.driver.interpreter.keys(sample[0][:1]) or self.fields.key:
            yield from self.readings(tables)
            return
        lone, before = lone_machines(sample[0], self.fields), sample[-1]
        measured = sample[0].columns.keys() - label_columns(sample[0], ())
        for table in tables:
            if name := other_machine(table, lone):
                raise self._merges(Split((name,), "that is what machines are called"))
            times = _times(parts := list(self.readings([table])))
            is_sound = (last < times[0] and (times[1:] > times[:-1]).all()) or all(
                name in measured and own.dtype.is_float() for name, own in table.columns.items()
            )
            if not is_sound:
                both = Table.join([before, table])
                if split := self.driver.split_of(both, self.driver.roles_of(both)):
                    raise self._merges(split)
            before, last = table, times[-1]
            yield from parts

    def _merges(self, split: Split) -> UserError:
        role, kind = ("tag", "sensors") if split.names_sensors else ("key", "machines")
        given = [self.fields.key] if self.fields.key and role == "key" else []
        flag = setting(f"fields.{role}", ",".join([*given, *split.columns]))
        return UserError(
            f"{names.listed(split.columns)} tells several {kind} apart, since {split.reason}; say {flag}, or "
            f"leave it out with {setting('fields.ignore')} to read them as one"
        )

    def _reported(self, batch: Batch) -> Batch:
        rejections, notes = self._report.take()
        offsets, self._offsets = tuple(self._offsets), []
        return replace(batch, rejections=rejections, notes=notes, offsets=offsets)

    def _check_names_were_seen(self) -> None:
        """Where columns come and go, a mistyped name shows only at the end."""
        fields, seen = self.fields, self._seen
        _check_names("state", [fields.state] if fields.state else [], seen)
        for role in ("features", "angles", "units"):
            _check_names(role, getattr(fields, role) or (), seen)
        objects = {name[:end] for name in seen for end, letter in enumerate(name) if letter == "."}
        for name in names.find_all(fields.ignore, seen.keys() | objects, by_position=True)[1]:
            self._report.note(f"{setting('fields.ignore')}: {names.no_such_column(name, seen)}")


def _is_another_table(later: RawReadings, earlier: RawReadings) -> bool:
    """Such as a list of events. A logger with all its sensors renamed would have gone on in time."""
    if not set(later.batch.features).isdisjoint(earlier.batch.features) or not earlier.batch.features:
        return False
    times = _times([earlier])
    return len(later) < len(earlier) and _times([later])[0] < times.max() and later.batch.keys is None


def _check_names(role: str, given: Iterable[str], seen: Collection[str]) -> None:
    for name in names.find_all(given, seen, by_position=True)[1]:
        raise UserError(f"{setting('fields.' + role)}: {names.no_such_column(name, seen)}")


def _times(parts: list[RawReadings]) -> Ints:
    every = [part.batch.times for part in parts if part.batch.times is not None]
    return np.concatenate(every) if every and len(every) == len(parts) else np.zeros(1, np.int64)
