"""Learning a baseline from a sample."""

from dataclasses import replace

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.baseline import learn_baseline
from bsimon.core.rows import NO_STATE, Rows
from bsimon.core.settings import Settings
from bsimon.core.slots import SlotArrays
from bsimon.core.timeline import NO_TIME
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.fitting import find_context
from bsimon.monitor.engine.labels import StateLabels, in_order_of_appearance, natural_order
from bsimon.monitor.engine.sample import ThinnedSample
from bsimon.monitor.engine.sentences import describe_findings, listing
from bsimon.monitor.engine.timescales import describe_timescales
from bsimon.monitor.inference.features import Companions, choose_features
from bsimon.monitor.state.baseline_file import NamedBaseline

RETRYING = ", and now "
DEFAULT_ROWS = 2_000
LEAST_ROWS = 20
"""A baseline that is a span of time goes on until it has this many rows."""
SOLE_BUDGET = 32 << 20
"""Bytes of rows kept for a monitor's only baseline."""
KEYED_BUDGET = 8 << 20
"""The same for each of many."""


def time_covered(block: RowBlock, rows: Ints, ranks: Ints, lengths: Ints, state: SlotArrays) -> Ints:
    """At each of these rows, how much time its stream's baseline covers.

    `ranks` count from the baseline's first row, and `lengths` are its duration or 0. A pause or a jump of the
    clock in the first half is left out if it is longer than the other half, as it would leave few rows.
    `state` has, by stream, the time `elapsed` before these rows, and when it `began`, which this updates.
    """
    streams, clock, began = block.streams[rows], block.clock[rows], state["began"]
    began[streams[ranks == 0]] = clock[ranks == 0]
    covered: Ints = clock - began[streams]
    # The first step is no break however long it is, since no usual gap is known yet.
    follows_pause = (block.breaks[rows] | (ranks == 1)) & (ranks > 0) & (lengths > 0)
    if follows_pause.any():
        order, steps = np.argsort(streams, kind="stable"), covered - state["elapsed"][streams]
        has_forerunner = np.diff(streams[order]) == 0
        steps[order[1:][has_forerunner]] = np.diff(covered[order])[has_forerunner]
        for place in np.flatnonzero(follows_pause & (steps > lengths // 2)).tolist():
            if covered[place] - steps[place] < lengths[place] // 2:
                began[streams[place]] += steps[place]
                covered[place:][streams[place:] == streams[place]] -= steps[place]
    return covered


def learn(
    sample: ThinnedSample,
    labels: StateLabels,
    fields: FieldsConfig,
    settings: Settings,
    unhealthy: Ints | None = None,
    companions: Companions | None = None,
) -> tuple[NamedBaseline, list[str]]:
    """A baseline and notes on it. Raises ValueError, with a message fit for a user, if there is none.

    `unhealthy`, (m, 2), has the first and last number of stretches to leave out. Given that, no others are.
    """
    block = sample.rows()
    for first, last in () if unhealthy is None else unhealthy.tolist():
        block = replace(block, breaks=block.breaks | (block.number == last + 1))
        block = block[(block.number < first) | (block.number > last)]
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
    baseline = learn_baseline(rows, settings, len(numbers), starts=starts, screens=unhealthy is None)

    notes = [*choices, *describe_findings(baseline.findings, features)]
    notes += describe_timescales(baseline, settings.lag)
    if empty := (companions or Companions()).own(sample.empty_features, features):
        notes.append(f"empty or text throughout the baseline, so not watched: {listing(empty)}")
    if len(block) < sample.seen:
        notes.append(
            f"learned from {len(block):,} of the baseline's {sample.seen:,} rows, spread evenly over it"
        )
    states = tuple(labels.names[number] for number in numbers)
    return NamedBaseline(baseline, features, states, settings, context=find_context(fields, features)), notes
