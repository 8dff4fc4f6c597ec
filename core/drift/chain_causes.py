"""Tells a change in the regimes' shares from a change in their order or pace."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift import chain
from bsimon.core.drift.inquiry import SIGNIFICANT, Inquiry, Rank, Suspect
from bsimon.core.results import Cause
from bsimon.core.simd import WIDTH

_NEAR_LIMIT = 0.6
_ALONE = 0.5
"""If the other regimes' visits have changed by less than this part of one's, its share has changed."""


def suspect_chain(inquiry: Inquiry) -> list[Suspect]:
    layout, begin = inquiry.layout, inquiry.detector.gauges.begin
    if not layout.states:
        return []
    states = np.arange(layout.states)
    occupancy, spells = (
        begin[layout.overall] + offset + states for offset in (layout.occupancy, layout.spells)
    )
    entries, stays = begin[layout.entries] + states, begin[layout.routes + states] + chain.STAY
    exits = inquiry.strength[begin[layout.routes] :].reshape(-1, WIDTH)
    stay, route = exits[:, chain.STAY], exits[:, chain.SURPRISE :].max(axis=1)
    shares = inquiry.strength[[occupancy, spells, entries]].max(axis=0)

    # Shares change through stays and routes, which may show it sooner. The share is still the news.
    slow = int(stay[:-1].argmax())
    uneven = _changed_alone(inquiry, stays, slow)
    shares[slow] = max(shares[slow], stay.max() * uneven)
    # Among many regimes, some rare one is always many standard errors out.
    telling = inquiry.strength[[occupancy, entries]] > _NEAR_LIMIT
    significance = np.abs(inquiry.significance[[occupancy, entries]] * telling).max(axis=0)
    if significance.max() > SIGNIFICANT + np.log10(layout.states / 4):
        moved = significance.argmax()
        shares[moved] = max(shares[moved], route.max(), stay.max())

    state = int(shares.argmax())
    share = inquiry.signal(layout.overall, layout.occupancy + state)
    found = [
        Suspect(Rank.SHARES, shares[state], 1, Cause("occupancy", state, None, share.value, share.usual))
    ]
    if stay.any():
        length = inquiry.signal(layout.routes + slow, chain.STAY)
        rows = inquiry.detector.chain.stay[slow] * inquiry.detector.chain.lag
        cause = Cause("transitions", slow, None, float(length.value * rows), float(length.usual * rows), slow)
        found.append(Suspect(Rank.ORDER, stay.max(), stay.max(), cause))
    if route.any():
        found.append(Suspect(Rank.ORDER, route.max(), route.max(), _route(inquiry, route)))
    return found


def _changed_alone(inquiry: Inquiry, stays: Ints, state: int) -> bool:
    """Whether the visits to `state` have changed in length while the others' have not."""
    scale = int(inquiry.ratios[:, stays[state]].argmax())
    usual = np.maximum(inquiry.detector.gauges.centre[stays], 1e-3)
    change = np.log(np.maximum(1 + inquiry.means[min(scale, 1), stays] / usual, 1e-3))
    others = np.delete(change, state)
    return bool(others.mean() / (change[state] or np.inf) < _ALONE)


def _route(inquiry: Inquiry, strength: Floats) -> Cause:
    """The route that has changed most, out of the regime whose exits are furthest out."""
    layout = inquiry.layout
    signals = inquiry.significance[inquiry.detector.gauges.begin[layout.routes] :].reshape(-1, WIDTH)
    state = int(
        (strength[:-1] if strength[:-1].any() else np.abs(signals[:-1, chain.RARE :]).max(axis=1)).argmax()
    )
    group, usual = layout.routes + state, inquiry.detector.chain.usual[state].tolist()
    routes = {to: inquiry.signal(group, chain.USUAL + rank) for rank, to in enumerate(usual) if to >= 0}
    to, route = max(
        [*routes.items(), (None, inquiry.signal(group, chain.RARE))],
        key=lambda item: abs(item[1].value - item[1].usual),
    )
    return Cause("transitions", state, None, min(route.value, 1), route.usual, to)
