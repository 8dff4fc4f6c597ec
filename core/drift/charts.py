"""Control charts: each lane's averages over several time scales, held against its limits.

A lane first goes through a median of three rows, so that no single reading raises an alert. Its averages are
a cascade: each takes in the one before, a quarter as often, and so reaches four times as far back. One more
is kept for each mode, and advances only on that mode's rows, so that a rare regime is not diluted.
"""

from typing import NamedTuple

from bsimon.core.arrays import Singles
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDE,
    Lanes,
    any_above,
    equal,
    fma,
    largest,
    less,
    load,
    maximum,
    minimum,
    splat_wide,
    store,
    where,
)

BELOW, ABOVE = range(2)
SPANS = (4, 32, 128)
"""About how many rows each average holds."""
_FIRST_RATE, _RATE = 1 / 2, 1 / 4
EVERY = 4
_OVERSHOOT = 1.25
"""An average takes in no more than this many of the shorter one's limits, so a gross fault does not
linger."""

# What is kept for each lane. CENTRE is its usual level lately. Limits count from LOW and HIGH, which part
# from the centre while a change stands, since the way back to where it came from is no drift. EPISODE_MEAN is
# its mean in this episode. WORST is the lane's highest share of its limit in the incident that stands, if
# that reached 1.
CENTRE, LOW, HIGH, EPISODE_MEAN, WORST, _LAST, _BEFORE_LAST = range(7)
LANE_FIELDS = 7


class Charts(NamedTuple):
    """One stream's, for L lanes. There are C charts: S time scales, and then one for the modes."""

    lanes: Singles
    """(LANE_FIELDS, L)."""
    averages: Singles
    """(S + modes, L)."""
    gains: Singles
    """(2, C, L): 1 over the limit below and above."""
    peaks: Singles
    """(2, C, L): the lowest and highest of each average in this episode."""
    highest: Singles
    """(C,) each slower chart's highest share of a limit when it last moved; and first, the highest of
    those."""


@inline
def ratio_of(charts: Charts, chart: int, lane: int, average: Lanes) -> Lanes:
    below = (load(charts.lanes, (LOW, lane)) - average) * load(charts.gains, (BELOW, chart, lane))
    return maximum(
        below, (average - load(charts.lanes, (HIGH, lane))) * load(charts.gains, (ABOVE, chart, lane))
    )


@inline
def _note_peaks(charts: Charts, chart: int, lane: int, average: Lanes) -> None:
    store(charts.peaks, (BELOW, chart, lane), minimum(average, load(charts.peaks, (BELOW, chart, lane))))
    store(charts.peaks, (ABOVE, chart, lane), maximum(average, load(charts.peaks, (ABOVE, chart, lane))))


@inline
def _move(charts: Charts, place: int, lane: int, value: Lanes, rate: float) -> Lanes:
    last = load(charts.averages, (place, lane))
    # The addend keeps an average of zeros from fading into the slow subnormal numbers.
    average = fma(value - last, rate, last + 1e-30)
    store(charts.averages, (place, lane), average)
    return average


@inline
def _bounded(charts: Charts, chart: int, lane: int, value: Lanes) -> Lanes:
    ratio = ratio_of(charts, chart, lane, value)
    edge = minimum(maximum(value, load(charts.lanes, (LOW, lane))), load(charts.lanes, (HIGH, lane)))
    return where(less(_OVERSHOOT, ratio), fma(value - edge, _OVERSHOOT / ratio, edge), value)


@inline
def take_in(charts: Charts, values: Singles, first: int, end: int, age: int, lone: float) -> Lanes:
    """Move the shortest average of a row's lanes from `first` to `end`. Returns their shares of a limit.

    A lone reading counts up to `lone` limits from the median.
    """
    lanes, highest, slot = charts.lanes, splat_wide(0.0), _LAST + (age & 1)
    for lane in range(first, end, WIDE):
        value, one, other = load(values, lane), load(lanes, (_LAST, lane)), load(lanes, (_BEFORE_LAST, lane))
        value = where(equal(value, value), value, load(lanes, (CENTRE, lane)))
        store(lanes, (slot, lane), value)
        median = maximum(minimum(value, one), minimum(maximum(value, one), other))
        if lone > 0:
            low = median - lone / load(charts.gains, (BELOW, 0, lane))
            median = minimum(maximum(value, low), median + lone / load(charts.gains, (ABOVE, 0, lane)))
        average = _move(charts, 0, lane, median, _FIRST_RATE)
        _note_peaks(charts, 0, lane, average)
        highest = maximum(highest, ratio_of(charts, 0, lane, average))
    return highest


@inline
def _pass_on(charts: Charts, width: int, shorter: int, chart: int, place: int, share: float) -> float:
    """Move the averages at `place` towards those of the `shorter` chart, which reach this `share` of a limit.

    Returns the same for them.
    """
    highest = splat_wide(0.0)
    for lane in range(0, width, WIDE):
        value = load(charts.averages, (shorter, lane))
        if share > _OVERSHOOT:
            value = _bounded(charts, shorter, lane, value)
        average = _move(charts, place, lane, value, _RATE)
        _note_peaks(charts, chart, lane, average)
        highest = maximum(highest, ratio_of(charts, chart, lane, average))
    charts.highest[chart] = share = float(largest(highest))
    return share


@inline
def add_slowly(
    charts: Charts, width: int, scales: int, mode: int, rows: int, turns: int, share: float
) -> None:
    """After `EVERY` rows, for the `turns`-th time in this episode. Only the first `width` lanes have more
    than one chart. `mode` is -1 if the row is not for a mode's chart. `share` is the highest from `take_in`.
    """
    weight = 1 / turns
    for lane in range(0, charts.lanes.shape[1], WIDE):
        mean = load(charts.lanes, (EPISODE_MEAN, lane))
        store(charts.lanes, (EPISODE_MEAN, lane), fma(load(charts.averages, (0, lane)) - mean, weight, mean))
    charts.highest[scales] = highest = 0.0
    if mode >= 0:
        highest = _pass_on(charts, width, 0, scales, scales + mode, share)
    for chart in range(1, scales):
        is_due = not rows & ((1 << 2 * chart) - 1)
        share = _pass_on(charts, width, chart - 1, chart, chart, share) if is_due else charts.highest[chart]
        highest = max(highest, share)
    charts.highest[0] = highest


@kernel
def rate(charts: Charts, scales: int, mode: int, agreement: float, out: Singles) -> None:
    """Write each average's share of its limit to `out`, (C, L), as far as recent rows bear it out.

    The shortest is borne out by the last row, and each other by the next shorter.
    """
    lanes = charts.lanes
    for lane in range(0, lanes.shape[1], WIDE):
        first, second = load(lanes, (_LAST, lane)), load(lanes, (_BEFORE_LAST, lane))
        for chart in range(scales + 1):
            if chart == scales and mode < 0:
                store(out, (chart, lane), splat_wide(0.0))
                continue
            average = load(charts.averages, (chart + mode * (chart == scales), lane))
            up = less(load(lanes, (CENTRE, lane)), average)
            recent = where(up, maximum(first, second), minimum(first, second))
            if chart:
                recent = load(charts.averages, ((chart - 1) * (chart < scales), lane))
            # A shorter average on the other side of the centre bears out nothing.
            agrees = equal(less(load(lanes, (CENTRE, lane)), recent), up)
            borne = ratio_of(charts, chart, lane, recent) * agrees * (1 / agreement)
            store(out, (chart, lane), maximum(minimum(ratio_of(charts, chart, lane, average), borne), 0.0))


@kernel
def latch(
    charts: Charts, ratios: Singles, counts: Singles, white: Singles, worse: float
) -> tuple[float, float, float, bool]:
    """Note which lanes have passed their limits, given `ratios` from `rate`.

    Returns the highest ratio of all, among those lanes, and among the long averages of those that are
    `white`; and whether any is new or `worse`. Lanes that count up by themselves get worse only up to a
    point.
    """
    highest = held = steady = news = splat_wide(0.0)
    for lane in range(0, ratios.shape[1], WIDE):
        slow, worst = splat_wide(0.0), load(charts.lanes, (WORST, lane))
        for chart in range(1, len(ratios)):
            slow = maximum(slow, load(ratios, (chart, lane)))
        ratio = maximum(slow, load(ratios, (0, lane)))
        grows = where(load(counts, lane), minimum(ratio, 2.0), ratio)
        passes = less(maximum(worst * worse, 1.0), grows)
        worst = where(passes, grows, worst)
        store(charts.lanes, (WORST, lane), worst)
        held, news = maximum(held, where(worst, ratio, 0.0)), news + passes
        steady = maximum(steady, where(worst, slow * load(white, lane), 0.0))
        highest = maximum(highest, ratio)
    return float(largest(highest)), float(largest(held)), float(largest(steady)), any_above(news, 0.0)
