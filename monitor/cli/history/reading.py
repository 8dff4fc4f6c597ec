"""Reading the files of a command line."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsimon.api.period import Period
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch
from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.learning import DEFAULT_ROWS, LEAST_ROWS
from bsimon.monitor.engine.sentences import listing
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.reading import read_file

LOOK_AHEAD_BYTES = 256 << 20

Items = Iterator[Batch | None]
"""Batches, with None at the end of each file."""


def recordings(
    files: Sequence[str], config: ScoringConfig, period: Period, console: Console
) -> Iterator[Iterator[Batch]]:
    """Without files, the history that the monitor's source holds."""
    if not files:
        from bsimon.monitor.cli.backtest import read_history

        yield read_history(config, period)
    known: dict[str, None] = {}
    for name in files:
        batches = read_file(name, config.format, config.fields_to_read, console.advance)
        batches = _continuing(batches, name, known)
        # A thread that waits on a pipe could not be stopped after an error.
        yield _decoded_ahead(batches) if Path(name).is_file() else batches


def _continuing(batches: Iterator[Batch], file: str, known: dict[str, None]) -> Iterator[Batch]:
    """With the features spelled as in earlier files. `known` holds those names, and gains this file's."""
    earlier = tuple(known)
    given: tuple[str, ...] = ()
    spelled = given
    for batch in batches:
        if batch.features != given:
            given = batch.features
            spelled = names.respelled(given, earlier)
            if earlier and given and batch.keys is None and known.keys().isdisjoint(spelled):
                raise UserError(
                    f"{file} has the features {listing(given)}, and the input before it {listing(earlier)}"
                )
            known.update(dict.fromkeys(spelled))
        yield batch if spelled == given else replace(batch, features=spelled)


def _decoded_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The next batch is decoded while this one is scored."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def end_to_end(files: Iterator[Iterator[Batch]]) -> Items:
    for batches in files:
        yield from batches
        yield None


def shorter_baselines(items: Items) -> tuple[dict[str, Span], Items]:
    """A third of each stream that is too short for the default baseline, and the items from the start.

    Only the end of the input shows that a stream is short. If that is too far off, none counts as short.
    """
    held: deque[Batch | None] = deque()
    rows: Counter[str] = Counter()
    size, keyed = 0, False
    for batch in items:
        held.append(batch)
        if batch is None:
            continue
        if batch.keys is None:
            rows[""] += len(batch)
        else:
            counts = np.bincount(batch.keys.codes + 1, minlength=len(batch.keys.names) + 1)
            rows.update(dict(zip(("", *batch.keys.names), counts.tolist(), strict=False)))
            keyed = True
        size += batch.values.nbytes + 24 * len(batch)
        if size > LOOK_AHEAD_BYTES or (not keyed and rows[""] >= 3 * DEFAULT_ROWS):
            rows.clear()
            break

    def from_the_start() -> Items:
        while held:
            yield held.popleft()
        yield from items

    short = {key: Span(max(n // 3, LEAST_ROWS)) for key, n in rows.items() if 0 < n < 3 * DEFAULT_ROWS}
    return short, from_the_start()
