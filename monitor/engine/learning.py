"""Learning a baseline from a sample, and a stream's wait for its own."""

import numpy as np

from core.baseline import learn_baseline
from core.rows import NO_STATE, Rows
from core.settings import Settings
from core.span import Span
from core.timeline import NO_TIME
from monitor.config.input import FieldsConfig
from monitor.config.spans import describe_span
from monitor.engine.block import Block
from monitor.engine.labels import StateLabels, in_order_of_appearance, natural_order
from monitor.engine.sample import STRETCH, Sample
from monitor.engine.sentences import count, describe_findings, duration, listing
from monitor.formats.features import choose_features
from monitor.state.baseline_file import NamedBaseline

RETRYING = ", and now "
DEFAULT_ROWS = 2_000
LEAST_ROWS = 20
"""A baseline that is a span of time goes on until it has this many rows."""
SOLE_BUDGET = 32 << 20
"""Bytes of rows kept for a monitor's only baseline."""
KEYED_BUDGET = 8 << 20
"""The same for each of many."""


def learn(
    sample: Sample, labels: StateLabels, fields: FieldsConfig, settings: Settings
) -> tuple[NamedBaseline, list[str]]:
    """A baseline and notes on it. Raises ValueError, with a message fit for a user, if there is none."""
    block = sample.rows()
    features, choices = choose_features(block.features, block.values, block.streams, fields)
    numbers = sorted(in_order_of_appearance(block.states), key=lambda n: natural_order(labels.names[n]))
    if fields.state and not numbers:
        raise ValueError(f"no row has a label in {fields.state}")
    if not features and not numbers:
        raise ValueError("it has no readings to watch")

    codes = np.full(len(labels.names) + 1, NO_STATE)
    codes[numbers] = np.arange(len(numbers))
    rows = Rows(
        np.ascontiguousarray(block.readings(features)),
        block.clock if (block.stamps != NO_TIME).any() else None,
        codes[block.states] if numbers else None,
        block.breaks,
    )
    starts = np.flatnonzero(np.diff(block.streams, prepend=-1))
    baseline = learn_baseline(rows, settings, len(numbers), starts=starts)

    notes = [*choices, *describe_findings(baseline.findings, features)]
    if empty := sample.empty_features:
        notes.append(f"empty or text throughout the baseline, so not watched: {listing(empty)}")
    if len(block) < sample.seen:
        notes.append(
            f"learned from {len(block):,} of the baseline's {sample.seen:,} rows, spread evenly over it"
        )
    states = tuple(labels.names[number] for number in numbers)
    return NamedBaseline(baseline, features, states, settings), notes


class Learner:
    """Collects one stream's first rows."""

    def __init__(self, size: Span, settings: Settings, budget: int) -> None:
        self._size = size
        self._budget = budget
        # The first windows reach back into the baseline.
        self._tail = (settings.window or Span(4 * STRETCH), settings.step or Span(STRETCH))
        self.sample = Sample(budget, self._tail)
        self.complete = False
        self.failure = ""
        """Why the last attempt to learn failed."""
        self._first_row = 0
        self._began = self._reached = 0

    def add(self, block: Block) -> int:
        """Take the rows that belong to the baseline, and return how many of the block are dealt with."""
        start = int(np.searchsorted(block.number, self._first_row))
        if start == len(block):
            return start
        if not self.sample.seen:
            self._began = int(block.clock[start])
        if self._size.timed:
            within = int(np.count_nonzero(block.clock - self._began < self._size.length))
            stop = max(within, start + LEAST_ROWS - self.sample.seen, start)
            self.complete = stop < len(block)
        else:
            stop = start + self._size.length - self.sample.seen
            self.complete = stop <= len(block)
        stop = min(stop, len(block))
        if stop > start:
            self.sample.add(block[start:stop])
            self._reached = int(block.clock[stop - 1])
        return stop

    def fail(self, why: str) -> None:
        """Try again with later rows. The pause doubles each time, so that a hopeless stream costs little."""
        self._first_row = 2 * self._first_row + self.sample.seen
        self.sample, self.complete, self.failure = Sample(self._budget, self._tail), False, why

    @property
    def progress(self) -> float:
        if not self._size.timed:
            return self.sample.seen / self._size.length
        return min((self._reached - self._began) / self._size.length, self.sample.seen / LEAST_ROWS, 1.0)

    @property
    def waiting(self) -> str:
        seen, elapsed = self.sample.seen, self._reached - self._began if self.sample.seen else 0
        if not self._size.timed:
            text = f"has {seen:,} of the {count(self._size.length, 'row')} that its baseline needs"
        elif elapsed < self._size.length:
            text = f"has {duration(elapsed / 1e9)} of the {describe_span(self._size)} that its baseline needs"
        else:
            text = f"has only {count(seen, 'row')} in {duration(elapsed / 1e9)}, and needs over {LEAST_ROWS}"
        return f"could not learn a baseline ({self.failure}){RETRYING}{text}" if self.failure else text
