"""Names what changed, root first.

The signal that passes its limit first is often an echo: a sensor that sticks upsets every prediction, and
rows that fit no regime upset the regimes' shares. So causes are ranked by which can produce which.
"""

import numpy as np

from core.arrays import Floats
from core.drift import chain, sensors
from core.drift.detector import Detector
from core.drift.inquiry import Inquiry, Rank, Scene, Suspect
from core.drift.sensor_causes import suspect_sensors
from core.results import Cause, Kind
from core.scaler import Scaler

MOST_CAUSES = 8
_HINT = 0.8
"""Once something has fired, a signal this near its limit is worth a mention."""
_SHARE_HAS_MOVED = 0.5


def explain(detector: Detector, scaler: Scaler, normal: Floats, scene: Scene) -> tuple[Cause, ...]:
    """The causes, strongest first. `normal` holds the bands of the indices."""
    inquiry = Inquiry(detector, scaler, scene)
    parts = [*_suspect_new_state(inquiry), *suspect_sensors(inquiry), *_suspect_order(inquiry)]
    parts.sort(key=lambda part: (part.strength < 1, part.rank if part.strength >= 1 else 0, -part.weight))
    indices = _out_of_band(normal, scene.indices)
    # An index follows the part that moved it, even one that would not have fired alone.
    least = min(_HINT, max([part.strength for part in parts], default=0)) if not indices else _HINT / 2
    fired = any(part.strength >= 1 for part in parts)
    causes = [part.cause for part in parts if part.strength >= (_HINT if fired else least)]
    return (*causes[: MOST_CAUSES - len(indices)], *indices)


def _out_of_band(normal: Floats, indices: Floats) -> list[Cause]:
    found: dict[Kind, Cause] = {}
    kinds: tuple[Kind, ...] = ("balance", "balance", "separation")
    for kind, (low, middle, high), value in zip(kinds, normal.tolist(), indices.tolist(), strict=True):
        if np.isfinite(value) and (value <= low > 0 or value >= high != 1):
            found.setdefault(kind, Cause(kind, None, None, value, middle))
    return list(found.values())


def _suspect_new_state(inquiry: Inquiry) -> list[Suspect]:
    new = inquiry.signal(inquiry.layout.overall, sensors.NEW_STATE)
    cause = Cause("novelty", inquiry.scene.new_state, None, new.value, new.usual)
    return [Suspect(Rank.BROKEN, new.strength, new.strength, cause)] if new.strength else []


def _suspect_order(inquiry: Inquiry) -> list[Suspect]:
    """What the regimes' shares, dwell times and routes say. Of the last two, the worst regime speaks."""
    layout = inquiry.layout
    if not layout.states:
        return []
    begin, strength = inquiry.detector.gauges.begin, inquiry.strength
    moves = [suspect for suspect in (_suspect_dwell(inquiry), _suspect_route(inquiry)) if suspect.strength]
    loudest = max([move.strength for move in moves], default=0)

    shares = strength[begin[layout.overall] + layout.occupancy :][: layout.states]
    found: list[Suspect] = []
    for state in np.argsort(-shares, kind="stable")[:MOST_CAUSES].tolist():
        share = inquiry.signal(layout.overall, layout.occupancy + state)
        # Shares change through dwell times or routes, which show it sooner. The share is still the news.
        moved = share.strength >= _SHARE_HAS_MOVED and not found
        # What one regime gains the others lose, so of two near equals the gain comes first.
        weight = share.strength * (1.25 if share.value > share.usual else 1)
        cause = Cause("occupancy", state, None, share.value, share.usual)
        found.append(Suspect(Rank.SHARES, max(share.strength, loudest * moved), weight, cause))
    return found + moves


def _worst_state(inquiry: Inquiry, first: int) -> tuple[int, float]:
    """Among the groups from `first`, the regime that is furthest out, and the strength with their pool's."""
    begin, states = inquiry.detector.gauges.begin, inquiry.layout.states
    strength = inquiry.strength[begin[first] : begin[first + states + 1]].reshape(states + 1, -1).max(axis=1)
    return int(strength[:-1].argmax()), float(strength.max())


def _suspect_dwell(inquiry: Inquiry) -> Suspect:
    state, strength = _worst_state(inquiry, inquiry.layout.dwells)
    leaves = inquiry.signal(inquiry.layout.dwells + state, chain.LEAVES)
    value, usual = (inquiry.detector.chain.lag / max(rate, 0.5 / leaves.rows) for rate in leaves[1:3])
    return Suspect(Rank.ORDER, strength, strength, Cause("transitions", state, None, value, usual, state))


def _suspect_route(inquiry: Inquiry) -> Suspect:
    state, strength = _worst_state(inquiry, inquiry.layout.routes)
    group, usual = inquiry.layout.routes + state, inquiry.detector.chain.usual[state]
    routes = {int(to): inquiry.signal(group, chain.USUAL + n) for n, to in enumerate(usual) if to >= 0}
    to, route = max(
        [*routes.items(), (None, inquiry.signal(group, chain.RARE))],
        key=lambda item: abs(item[1].value - item[1].usual),
    )
    return Suspect(
        Rank.ORDER, strength, strength, Cause("transitions", state, None, route.value, route.usual, to)
    )
