"""Limits from experience.

A stream's life is cut into episodes, of a day once it is old enough. Of each episode, only each average's
lowest and highest point is kept. Such peaks follow about a Gumbel distribution, so a limit is

    mean of the peaks + k x their standard deviation,    k = (sqrt(6) / pi) (ln(1 / chance) - 0.577)

where `chance` is the lane's share of the false-alarm budget. Nothing is assumed of single rows: tails, memory
and cycles all show in the peaks. Gumbel, Statistics of Extremes, 1958.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.bounds import Bounds
from bsimon.core.drift.charts import ABOVE, BELOW, CENTRE, EPISODE_MEAN, HIGH, LOW, Charts
from bsimon.core.drift.tuning import Tuning
from bsimon.core.jit import inline, seldom

# What is remembered of the peaks, each as a distance from the lane's centre: their mean, their standard
# deviation, and the furthest, which fades.
MEAN, DEVIATION, RECORD = range(3)
Peaks = NDArray[np.float32]
"""(3, 2, C, L)."""
_FURTHEST = 1e30


class Start(NamedTuple):
    """The experience with which each stream starts: the baseline's."""

    centres: Floats
    """(L,)."""
    peaks: Peaks
    episodes: int
    rows: int
    wander: Floats
    """(L,) how far a lane that has not come to rest may go at first."""
    frozen: Floats
    """(L,) how far a centre may go from the baseline's before that is a change."""


def margin(chance: float) -> float:
    """k, for this `chance` that an episode passes the limit."""
    return float(max(np.sqrt(6) / np.pi * (-np.log(chance) - np.euler_gamma), 1.0))


def first_experience(peaks: Floats, means: Floats, rows: int, bounds: Bounds, tuning: Tuning) -> Start:
    """From the baseline's E episodes: their `peaks`, (E, 2, C, L), and their `means`, (E, L)."""
    floors, counts, pools = bounds.floors, bounds.counts, bounds.pools
    centres = np.where(counts, 0, means.mean(axis=0))
    distances = np.clip((peaks - centres) * np.array([-1, 1])[:, None, None], 0, _FURTHEST)
    fading = (1 - 1 / tuning.memory) ** np.arange(len(peaks))[::-1]
    record = (distances * fading[:, None, None, None]).max(axis=0)
    remembered = np.array([distances.mean(axis=0), distances.std(axis=0), record], np.float32)

    # Von Neumann's ratio: episodes that are independent differ from their neighbours as much as from any.
    slow = means.var(axis=0)
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=0) / max(2 * len(means) - 2, 1)
    persistence = np.clip(1 - steps / np.maximum(slow, 1e-300), 0, 1)
    wander = tuning.wander * np.sqrt(slow) * persistence**2 * (1 - counts - pools)
    frozen = np.maximum(tuning.frozen * np.abs(means - centres).max(axis=0), floors[:, 0].min(axis=0))
    frozen[counts + pools > 0] = np.inf
    return Start(centres, remembered, len(peaks), rows, wander, frozen)


@inline
def _limit(
    peaks: Peaks, place: tuple[int, int, int], margin: float, scatter: float, ceiling: float, record: float
) -> float:
    side, chart, lane = place
    mean = peaks[MEAN, side, chart, lane]
    deviation = max(peaks[DEVIATION, side, chart, lane], scatter * mean)
    return float(max(min(mean + margin * deviation, ceiling), record * peaks[RECORD, side, chart, lane]))


@seldom
def set_limits(
    charts: Charts,
    peaks: Peaks,
    start: Start,
    bounds: Bounds,
    margins: tuple[float, float],
    tuning: Tuning,
    episodes: int,
    age: int,
) -> None:
    """After so many `episodes` and rows, beyond the baseline's."""
    rows, seen = start.rows + age, min(max(start.episodes + episodes, 1), tuning.memory)
    doubt = (1 + tuning.few_episodes / seen) * (1 + tuning.few_rows / rows)
    floors, gains = bounds.floors, charts.gains
    for lane in range(floors.shape[2]):
        # Past incidents are in a mean's record, and would hide the next.
        margin, record = (margins[1], 0.0) if bounds.pools[lane] else (margins[0], tuning.record)
        wander, ceiling = start.wander[lane] * np.sqrt(start.rows / rows), bounds.ceilings[lane]
        for chart in range(peaks.shape[2]):
            share = bounds.shares[chart]
            if share:
                below = max(share / gains[BELOW, 0, lane], tuning.record * peaks[RECORD, BELOW, chart, lane])
                above = max(share / gains[ABOVE, 0, lane], tuning.record * peaks[RECORD, ABOVE, chart, lane])
                least = 0.0
            else:
                scatter = bounds.scatters[chart, lane] / np.sqrt(seen)
                below = _limit(peaks, (BELOW, chart, lane), margin * doubt, scatter, ceiling, record)
                above = _limit(peaks, (ABOVE, chart, lane), margin * doubt, scatter, ceiling, record)
                # A count's two sides are separate matters.
                least = 0.0 if bounds.counts[lane] else max(tuning.symmetry * max(below, above), wander)
            gains[BELOW, chart, lane] = 1 / max(below, least, floors[BELOW, chart, lane])
            gains[ABOVE, chart, lane] = 1 / max(above, least, floors[ABOVE, chart, lane])


@seldom
def remember(
    charts: Charts,
    peaks: Peaks,
    has_stepped: Singles,
    accepted: Singles,
    faulty: Singles,
    tuning: Tuning,
    episodes: int,
) -> None:
    """Take in an episode's peaks, after so many others. One that alerted counts only up to the limit.

    `accepted`, (2, L), has the ends of each lane's range. Lanes for which `faulty` is not 0 learn nothing.
    """
    weight, fading = 1 / min(episodes + 1, tuning.memory), 1 - 1 / tuning.memory
    for side in range(2):
        for chart in range(peaks.shape[2]):
            for lane in range(peaks.shape[3]):
                # The way back from a step is no part of the machine's habits.
                if has_stepped[lane] and charts.lanes[LOW + side, lane] != charts.lanes[CENTRE, lane]:
                    continue
                has_range = accepted[BELOW, lane] < accepted[ABOVE, lane]
                edge = charts.lanes[LOW + side if has_range else CENTRE, lane]
                distance = (charts.peaks[side, chart, lane] - edge) * (2 * side - 1)
                # An episode that stayed at one end of its range says nothing of the other.
                if (has_range and distance <= 0) or (len(faulty) and faulty[lane]):
                    continue
                distance = min(max(distance, 0.0), 1 / charts.gains[side, chart, lane], _FURTHEST)
                off, deviation = (
                    distance - peaks[MEAN, side, chart, lane],
                    float(peaks[DEVIATION, side, chart, lane]),
                )
                peaks[MEAN, side, chart, lane] += weight * off
                peaks[DEVIATION, side, chart, lane] = np.sqrt((1 - weight) * (deviation**2 + weight * off**2))
                peaks[RECORD, side, chart, lane] = max(peaks[RECORD, side, chart, lane] * fading, distance)


@seldom
def follow(charts: Charts, counts: Singles, rate: float) -> None:
    """Move each centre towards its mean over the episode."""
    lanes = charts.lanes
    for lane in range(len(counts)):
        if not counts[lane]:
            lanes[CENTRE, lane] += rate * (lanes[EPISODE_MEAN, lane] - lanes[CENTRE, lane])
            lanes[LOW, lane] = lanes[HIGH, lane] = lanes[CENTRE, lane]


@seldom
def begin_episode(charts: Charts) -> None:
    for lane in range(charts.lanes.shape[1]):
        for chart in range(charts.peaks.shape[1]):
            charts.peaks[BELOW, chart, lane], charts.peaks[ABOVE, chart, lane] = np.inf, -np.inf
