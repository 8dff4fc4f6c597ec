"""Reads a whole table with its columns of labels, and puts each trajectory in order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.timeline import GAP
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.cells import to_states
from bsimon.monitor.formats.report import quote, setting
from bsimon.monitor.inference.features import choose_features
from bsimon.monitor.reading import name_of, read_file, read_frame
from bsimon.monitor.reading import read_table as read_in_memory


@dataclass(frozen=True)
class LabelledTable:
    """n rows of d features, by key and then by time."""

    features: tuple[str, ...]
    values: Floats
    """(n, d); NaN is missing."""
    states: dict[str, Labels]
    """By the name of the column."""
    truth: Labels | None
    breaks: Flags
    """(n,) true where a row does not follow on from the one before."""
    timed: bool
    notes: tuple[str, ...]


def read_table(
    source: str | pl.DataFrame,
    format: FormatConfig,
    fields: FieldsConfig,
    states: tuple[str, ...],
    truth: str | None,
) -> LabelledTable:
    file = name_of(source)
    # The reader knows one column of labels. The others are kept from its features, and taken from the frame.
    others = dict.fromkeys(states[1:], "--state") | ({truth: "--truth"} if truth else {})
    fields = fields.model_copy(
        update={"state": states[0] if states else None, "ignore": (*fields.ignore, *others)}
    )
    try:
        frame, batch, places, keys, is_long = read_frame(source, format, fields)
    except UserError as error:
        flags = (flag for name, flag in others.items() if f"no column {quote(name)}" in str(error))
        raise UserError(str(error).replace(setting("fields.ignore"), next(flags, "--ignore"))) from None
    columns = [find_column(frame, "--state", name) for name in states]
    true_column = truth and find_column(frame, "--truth", truth)
    # Each record's place, were the file sorted by key.
    turns = np.argsort(np.argsort(keys.codes, kind="stable"))[places] if keys else places
    if is_long:
        if file == name_of("-") or columns or truth:
            raise UserError("a table of one reading a record is scored from a file, without label columns")
        rows = (
            read_file(source, format, fields) if isinstance(source, str) else read_in_memory(source, fields)
        )
        batch = Batch.join(list(rows))
        places = turns = np.arange(len(batch))
    if not len(batch):
        raise UserError(f"{file}: no row can be used" + "".join(f"; {r.example}" for r in batch.rejections))

    features, left_out = choose_features(batch.features, batch.values, batch.keys, fields)
    order, breaks = _trajectories(batch, turns)
    values = batch.values.T[[batch.features.index(name) for name in features]].take(order, axis=1).T

    def labels(column: str) -> Labels:
        return to_states(frame[column].cast(pl.String).gather(places[order]))

    given = {column: labels(column) for column in columns}
    if batch.states and not given:
        given = {frame.columns[0]: batch.states[order]}
    if not features and not given:
        raise UserError(f"{file}: there is no column of readings; name a column of labels with --state")
    notes = (*batch.notes, *left_out, *skipped(batch))
    true_labels = labels(true_column) if true_column else None
    return LabelledTable(features, values, given, true_labels, breaks, batch.times is not None, notes)


def find_column(frame: pl.DataFrame, flag: str, given: str) -> str:
    if (found := names.find(given, frame.columns, by_position=True)) is None:
        raise UserError(f"{flag}: {names.no_such_column(given, frame.columns)}")
    return found


def skipped(batch: Batch) -> list[str]:
    return [
        f"Skipped {count(rejection.count, 'row')} ({rejection.reason}), the first: {rejection.example}"
        for rejection in batch.rejections
    ]


def _trajectories(batch: Batch, turns: Ints) -> tuple[Ints, Flags]:
    """The order of the rows, and the breaks in that order. `turns` (n,) count skipped records too."""
    keys = batch.keys.codes if batch.keys else np.zeros(len(batch), np.int64)
    order = np.argsort(keys, kind="stable")
    breaks = np.diff(keys[order], prepend=-1) != 0
    if batch.times is not None:
        by_time = np.lexsort((batch.times, keys))
        backwards = np.diff(batch.times[order])[~breaks[1:]] < 0
        repeated = np.diff(batch.times[by_time])[~breaks[1:]] == 0
        level = np.diff(batch.times[order])[~breaks[1:]] == 0
        # Trajectories laid end to end, each with a clock that starts anew, must not be woven together.
        if repeated.sum() - level.sum() <= 2 * backwards.sum():
            order = by_time
        steps = np.diff(batch.times[order])
        if (forwards := steps[(steps > 0) & ~breaks[1:]]).size:
            breaks[1:] |= (steps < 0) | (steps > GAP * np.median(forwards))
    # A skipped record was a step of the trajectory.
    kept = np.cumsum(np.bincount(turns))[turns]
    breaks[1:] |= (np.abs(np.diff(kept[order])) == 1) & (np.abs(np.diff(turns[order])) > 1)
    return order, breaks
