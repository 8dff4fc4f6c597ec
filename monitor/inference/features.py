"""Picks the columns that are readings. That takes many rows, so it is done on a whole baseline."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.batch import Labels
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats import names as naming
from bsimon.monitor.formats.report import setting
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import is_epoch
from bsimon.monitor.inference.order import steps_within

_FEWEST_STEPS = 8
_MOST_ROWS = 20_000
"""Rows that are enough to tell a counter."""

_NO_NUMBERS = "empty or text"
_COUNTER = "a row counter"
_CLOCK = "a second time column"


def choose_features(
    names: Sequence[str], values: Floats, keys: Labels | Ints | None, fields: FieldsConfig
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the columns to watch, and notes on the others.

    `values` is (n, len(names)), in order of arrival; `keys` tells streams apart. Columns that the user asked
    for are left out only if they hold no number.
    """
    codes = keys.codes if isinstance(keys, Labels) else keys
    streams = np.zeros(len(values), np.int64) if codes is None else codes
    kept: list[str] = []
    left_out: dict[str, list[str]] = {}
    for name, column in zip(names, values.T, strict=True):
        present = np.flatnonzero(~np.isnan(column))[:_MOST_ROWS]
        reason = _NO_NUMBERS
        if len(present):
            reason = (
                "" if fields.features is not None else _bookkeeping(name, column[present], streams[present])
            )
        (left_out.setdefault(reason, []) if reason else kept).append(name)
    advice = f"; {setting('fields.features')} can ask for it"
    notes = [
        f"Left out {naming.listed(own)}: {reason}{'' if reason == _NO_NUMBERS else advice}."
        for reason, own in left_out.items()
    ]
    if fields.state is None and fields.features is None and len(kept):
        notes += _hints_at_states(kept, values[:_MOST_ROWS, list(names).index(kept[-1])])
    if fields.features is not None:
        wanted = naming.find_all(fields.features, kept, by_position=False)[0]
        kept = list(dict.fromkeys([*wanted, *kept]))
    return tuple(kept), tuple(notes)


def _hints_at_states(kept: list[str], last: Floats) -> list[str]:
    if (kept == ["1"] or naming.fold(kept[-1]) == "state") and (last == np.floor(last)).all():
        flag = setting("fields.state", kept[-1])
        return [f"Column {kept[-1]!r} is taken as a reading; if it holds state labels, say {flag}."]
    return []


def _bookkeeping(name: str, column: Floats, streams: Ints) -> str:
    """Why the column is no reading, if it is none. It may count within each stream, or across all."""
    whole = bool((column == np.floor(column)).all())
    if not (whole or column[-1] > column[0]):
        return ""
    for steps in (steps_within(column, streams), np.diff(column)):
        if len(steps) < _FEWEST_STEPS:
            continue
        rising = np.count_nonzero(steps >= 0) / len(steps) >= 0.98 and column[-1] > column[0]
        if not (whole or rising):
            continue
        usual = np.median(steps)
        even = np.mean(np.abs(steps - usual) <= 1e-6 * abs(usual)) >= 0.9 and usual != 0
        # A meter also rises, but by what was used; a ramp is even, but not by exactly 1.
        if whole and even and (abs(usual) == 1 or hints.hints_at_counter(name)):
            return _COUNTER
        if rising and hints.names_counter(name):
            return _COUNTER
        steady = usual > 0 and np.mean(np.abs(steps - usual) <= 0.1 * usual) >= 0.8
        if rising and (hints.hints_at_time(name) or (steady and is_epoch(float(column[0])))):
            return _CLOCK
    return ""


class Companions:
    """Tells a machine's own empty column from another machine's sensor, by the readings it comes with."""

    def __init__(self) -> None:
        self._with: dict[str, frozenset[str]] = {}
        """For each feature, all those of the first row that had it."""

    def add(self, names: tuple[str, ...], values: Floats) -> None:
        if len(self._with) > _MOST_ROWS or self._with.keys() >= set(names):
            return
        present = ~np.isnan(values)
        for row in np.unique(present.argmax(axis=0)).tolist():
            own = frozenset(compress(names, present[row].tolist()))
            self._with.update(dict.fromkeys(own.difference(self._with), own))

    def own(self, empty: Iterable[str], read: Iterable[str]) -> list[str]:
        """Of the columns that are `empty` in a stream, those that no unlike machine has readings of."""
        alike = frozenset(read)
        # Among unlike machines, a column that none has a reading of may be any one's.
        is_mixed = any(not (own >= alike or own <= alike) for own in set(self._with.values()))
        return [name for name in empty if self._with.get(name, frozenset() if is_mixed else alike) >= alike]
