"""The frozen reference: which lanes have lastingly left the baseline, and when they are back.

A lane changes in one of two ways. Its centre creeps further than the baseline allows; it is back after a few
episodes whose means are within half of that. Or an incident settles; it is back after an episode in which the
average that showed the incident keeps within its former limit.

What an operator has accepted widens the reference from the baseline's centre to a range.
"""

import numpy as np

from bsimon.core.arrays import Flags, Singles
from bsimon.core.drift.charts import ABOVE, BELOW, CENTRE, EPISODE_MEAN, HIGH, LOW, Charts
from bsimon.core.drift.experience import RECORD, Peaks, Start
from bsimon.core.jit import also_inline, seldom

# What is kept for each lane: its centre before the change; the signed distance from there that it must come
# back within, or 0 if it has not changed; the chart that must do so, or BY_MEAN for the episode's mean; and
# how often it has in a row. HAS_STEPPED is 1 if it settled at a new level. PLATEAU is its furthest mean while
# an incident waits to settle. LEAST and MOST are the ends of its accepted range, and equal if it has none.
HOME, BOUND, CHART, _BACK, PLATEAU, HAS_STEPPED, LEAST, MOST = range(8)
CHANGE_FIELDS = 8
BY_MEAN = -1
EPISODES_BACK = 3
_LONGEST_CREEP = 100
"""In episodes. Beyond that, noise hides how far a centre lags."""
_WIDER = 1.2
_SIDES = np.array([[-1.0], [1.0]])


@also_inline
def nearest_normal(changes: Singles, lane: int, value: float, otherwise: float) -> float:
    """The point of a lane's accepted range that is nearest to `value`; without one, `otherwise`."""
    least, most = changes[LEAST, lane], changes[MOST, lane]
    return min(max(value, least), most) if least < most else otherwise


@seldom
def recentre(charts: Charts, changes: Singles, counts: Singles, levels: Singles, leeway: float) -> None:
    """A lane may move at once within its accepted range. Its centre follows, once its place in the range is
    further from that of its level than the `leeway`, a share of its limit."""
    lanes = charts.lanes
    for lane in range(len(counts)):
        centre = lanes[CENTRE, lane]
        wanted = nearest_normal(changes, lane, levels[lane], centre)
        away = abs(wanted - nearest_normal(changes, lane, centre, centre)) * charts.gains[ABOVE, 0, lane]
        if away > leeway and not (changes[BOUND, lane] or counts[lane]):
            lanes[CENTRE, lane] = wanted


@seldom
def _count_back(charts: Charts, changes: Singles) -> bool:
    """Count an episode for each lane. Says whether one that had settled is back."""
    has_ended = False
    for lane in range(changes.shape[1]):
        bound, chart = changes[BOUND, lane], int(changes[CHART, lane])
        furthest = (
            charts.lanes[EPISODE_MEAN, lane]
            if chart == BY_MEAN
            else charts.peaks[ABOVE if bound > 0 else BELOW, chart, lane]
        )
        is_back = bound != 0 and (furthest - changes[HOME, lane]) / bound < 1
        changes[_BACK, lane] = changes[_BACK, lane] + 1 if is_back else 0
        has_ended |= is_back and chart != BY_MEAN
    return has_ended


@seldom
def review_changes(
    charts: Charts,
    changes: Singles,
    peaks: Peaks,
    start: Start,
    counts: Singles,
    errors: tuple[int, int],
) -> bool:
    """After an episode. Says whether any lane has changed or come back.

    The lanes in the range `errors` may be echoes of other sensors.
    """
    lanes, any_changed, step_has_ended = charts.lanes, False, _count_back(charts, changes)
    for lane in range(len(counts)):
        by_mean = changes[CHART, lane] == BY_MEAN
        # When a step ends, so do its echoes. One that does not will creep out again.
        was_echo = step_has_ended and by_mean and errors[0] <= lane < errors[1]
        if was_echo or changes[_BACK, lane] >= (EPISODES_BACK if by_mean else 1):
            lanes[CENTRE, lane] = (
                lanes[EPISODE_MEAN, lane] if changes[CHART, lane] == BY_MEAN else changes[HOME, lane]
            )
            changes[:LEAST, lane], any_changed = 0.0, True
            peaks[RECORD, :, :, lane] = 0.0  # If the fault returns, it is drift again.
        home = nearest_normal(changes, lane, lanes[CENTRE, lane], start.centres[lane])
        crept = lanes[CENTRE, lane] - home
        if not changes[BOUND, lane] and abs(crept) > start.frozen[lane]:
            changes[HOME, lane], changes[CHART, lane] = home, BY_MEAN
            changes[BOUND, lane], any_changed = np.sign(crept) * start.frozen[lane] / 2, True
    part_limits(charts, changes, counts)
    return any_changed


@seldom
def part_limits(charts: Charts, changes: Singles, counts: Singles) -> None:
    """Let a changed lane be anywhere between its home and its centre, or count up as far as it likes. Any
    lane may be anywhere in its accepted range."""
    lanes = charts.lanes
    for lane in range(len(counts)):
        bound, centre = changes[BOUND, lane], lanes[CENTRE, lane]
        other = centre if not bound else np.sign(bound) * 1e30 if counts[lane] else changes[HOME, lane]
        lanes[LOW, lane], lanes[HIGH, lane] = min(centre, other), max(centre, other)
        if changes[LEAST, lane] < changes[MOST, lane]:
            lanes[LOW, lane] = min(lanes[LOW, lane], changes[LEAST, lane])
            lanes[HIGH, lane] = max(lanes[HIGH, lane], changes[MOST, lane])


def settle(
    charts: Charts, changes: Singles, peaks: Peaks, counts: Singles, chosen: Flags, hold: float
) -> None:
    """The `chosen` lanes, (L,), go on as a change, about their mean of late."""
    lanes = charts.lanes
    reach = np.maximum(_SIDES[..., None] * (charts.peaks - lanes[[LOW, HIGH], None]), 0) * charts.gains
    for lane in np.flatnonzero(chosen).tolist():
        side, chart = (int(at) for at in np.unravel_index(reach[..., lane].argmax(), reach.shape[:2]))
        centre, mean = lanes[CENTRE, lane], lanes[EPISODE_MEAN, lane]
        if reach[side, chart, lane] >= hold:
            bound = _SIDES[side, 0] * hold / charts.gains[side, chart, lane]
        else:  # Only the sensor's jump has seen the step.
            bound, chart = (mean - centre) / 2, BY_MEAN
        # A further step the same way does not move the place to come back to.
        if changes[CHART, lane] == BY_MEAN or changes[BOUND, lane] * bound <= 0:
            changes[:PLATEAU, lane] = centre, bound, chart, 0
        if not counts[lane]:
            lanes[CENTRE, lane] = charts.averages[1:, lane] = mean
            changes[HAS_STEPPED, lane] = changes[CHART, lane] != BY_MEAN
    part_limits(charts, changes, counts)

    # A fault may swing more than the machine did. From now on, only a wider swing is news.
    swing = np.clip(_SIDES * (charts.peaks[:, 0] - lanes[[LOW, HIGH]]), 0, 1e30)
    swing *= chosen & (swing * charts.gains[:, 0] > hold)
    # The new centre comes from part of a day, so the limits about it start wider.
    limits = np.divide(
        _WIDER, charts.gains, out=np.zeros_like(charts.gains), where=chosen & (charts.gains > 0)
    )
    peaks[RECORD] = np.maximum(peaks[RECORD], np.maximum(swing[:, None], np.minimum(limits, 1e30)))


def creeping_episodes(lanes: Singles, changed: Flags, start: Start, follow: float) -> int:
    """For how many episodes the furthest of the `changed` lanes has crept, if it did so steadily.

    The longer a creep lasts, the larger the part of it that the centre has caught up with.
    """
    centres, means = lanes[[CENTRE, EPISODE_MEAN]] - start.centres
    crept = np.abs(centres) / start.frozen * changed
    lane, episodes = int(crept.argmax()), np.arange(1, _LONGEST_CREEP)
    if not crept[lane] or not means[lane]:
        return 0
    parts = 1 - (1 - follow) / follow * (1 - (1 - follow) ** episodes) / episodes
    return int(np.searchsorted(parts, centres[lane] / means[lane])) + 1
