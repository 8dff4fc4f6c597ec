"""The file that `bsimon learn` writes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.baseline import Baseline, learn_baseline
from bsimon.core.rows import NO_STATE, Rows
from bsimon.core.settings import Settings
from bsimon.monitor.state.archive import Archive
from bsimon.monitor.state.packer import is_laid_out, pack, unpack


@dataclass(frozen=True)
class NamedBaseline:
    """A baseline, with the names that its indices stand for."""

    baseline: Baseline
    features: tuple[str, ...]
    states: tuple[str, ...]
    """The given labels, by code; empty if the regimes were learned."""
    settings: Settings
    """As it was learned. They hold for whatever a later user of the baseline leaves unset."""
    volumes: Mapping[str, float] | None = None
    """By label, if the user gave them."""
    context: tuple[str, ...] = ()
    """The features that explain others, and are never a cause."""


BASELINE_FILE = Archive("baseline", 2, NamedBaseline)


def read_baseline(data: bytes, name: str) -> NamedBaseline:
    """The rows are what counts: if another release laid out what it learned otherwise, it is learned anew."""
    with BASELINE_FILE.reading(name):
        tree, arrays = BASELINE_FILE.contents(data, name)
        named, stored = tree["fields"], tree["fields"]["baseline"]["fields"]
        rows, streams = unpack(Rows, stored["rows"], arrays), unpack(np.ndarray, stored["streams"], arrays)
        states = len(named["states"])
        _check_rows(rows, streams, len(named["features"]), states)
        try:
            unpack(Baseline, named["baseline"], arrays)
        except ValueError:
            learned = learn_again(rows, streams, unpack(Settings, named["settings"], arrays), states)
            named["baseline"], learned_arrays = pack(learned, first=len(arrays))
            arrays |= learned_arrays
        return unpack(NamedBaseline, tree, arrays)


def learn_again(rows: Rows, streams: Ints, settings: Settings, states: int) -> Baseline:
    """Learn from the `rows` and `streams` of a baseline."""
    return learn_baseline(rows, settings, states, starts=np.flatnonzero(np.diff(streams, prepend=-1)))


def _check_rows(rows: Rows, streams: Ints, features: int, states: int) -> None:
    count = len(streams)
    columns = [(streams, np.int64), (rows.times, np.int64), (rows.states, np.int64), (rows.breaks, np.bool_)]
    if (
        not is_laid_out(rows.values, (count, features), np.float64)
        or any(part is not None and not is_laid_out(part, (count,), kind) for part, kind in columns)
        or (rows.states is None) != (not states)
        or (rows.states is not None and np.any((rows.states < NO_STATE) | (rows.states >= states)))
        or np.any((streams < 0) | (streams >= count))
        or np.isinf(rows.values).any()
    ):
        raise ValueError("its rows do not match their description")
