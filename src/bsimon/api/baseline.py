"""`bsimon.learn`, and the baseline that it gives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeAlias

import numpy as np

from bsimon.api.arguments import in_arguments, naming_arguments, parse_scoring
from bsimon.api.period import Period, Recordings
from bsimon.api.tables import Table, read_rows, to_frame
from bsimon.monitor.config.scoring import BaselineConfig, ScoringConfig
from bsimon.monitor.engine.fitting import Fitted, fit
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.engine.shared import Learned, learn_shared
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.baseline_file import BASELINE_FILE, NamedBaseline, read_baseline

Length: TypeAlias = int | str | timedelta
"""Rows, or a duration such as "24h"."""


class Baseline:
    """Normal behaviour, for `replay`, `Monitor` and the daemon to share among streams. `learn` makes one."""

    def __init__(self, named: NamedBaseline, notes: tuple[str, ...] = ()) -> None:
        self._named = named
        self.features = named.features
        """The names of the readings that it watches."""
        self.notes = list(notes)
        """What was inferred, left out or doubted while it was learned. They are not saved."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `bsimon learn` writes."""
        BASELINE_FILE.save(self._named, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with naming_arguments():
            return cls(read_baseline(Path(path).read_bytes(), str(path)))

    def __repr__(self) -> str:
        rows, features = count(len(self._named.baseline.rows), "row"), count(len(self.features), "feature")
        return f"<Baseline of {rows} and {features}>"


def learn(table: Table, *, baseline: Length | None = None, **options: object) -> Baseline:
    """Learn from the healthy rows of a table or a file: all, or the first `baseline` of each stream.

    The options are the flags of `bsimon learn`, such as `key="pump"` or `until="2024-03-01"`.
    """
    with naming_arguments():
        config, flags = parse_scoring(options, baseline)
        config = for_learning(config, is_size_given=baseline is not None)
        period = Period.parse(flags["from"], flags["until"], config.fields)
        learned, fitted = learn_from([read_rows(table, config)], config, period)
    skipped = (
        f"skipped {count(each.count, 'row')}, the first: {each.example}" for each in learned.rejections
    )
    return Baseline(
        learned.baseline, tuple(map(in_arguments, dict.fromkeys((*learned.notes, *fitted.notes, *skipped))))
    )


def for_learning(config: ScoringConfig, is_size_given: bool) -> ScoringConfig:
    if not is_size_given:  # A config's own baseline is what is about to be made.
        return config.model_copy(update={"baseline": BaselineConfig(size=None, file=None)})
    if config.baseline.file:
        raise UserError("--baseline: learn takes a number of rows or a duration, and not a file")
    return config


def learn_from(recordings: Recordings, config: ScoringConfig, period: Period) -> tuple[Learned, Fitted]:
    learned = learn_shared(period.select(recordings), config)
    try:  # Better to find out now than when the daemon starts.
        fitted = fit(learned.baseline)
    except ValueError as error:
        raise UserError(f"this baseline could not be used: {error}") from None
    return learned, fitted


@contextmanager
def as_flag(baseline: object) -> Iterator[object]:
    """What `--baseline` would be given. An engine takes a shared baseline from a file, when it is made."""
    if baseline is None or isinstance(baseline, Length | os.PathLike) or np.isscalar(baseline):
        yield baseline
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "baseline")
        if isinstance(baseline, Baseline):
            baseline.save(path)
        else:
            to_frame(baseline).write_parquet(path)
        try:
            yield path
        except UserError as error:
            raise UserError(str(error).replace(str(path), "--baseline")) from None
