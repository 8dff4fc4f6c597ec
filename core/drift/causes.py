"""Names what changed, root first.

The signal that passes its limit first is often an echo: a sensor that sticks upsets every prediction, and
rows that fit no regime upset the regimes' shares. So causes are ranked by which can produce which.
"""

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift import sensors
from bsimon.core.drift.chain_causes import suspect_chain
from bsimon.core.drift.detector import Detector
from bsimon.core.drift.inquiry import Inquiry, Rank, Scene, Suspect
from bsimon.core.drift.sensor_causes import suspect_sensors
from bsimon.core.results import Cause, Kind
from bsimon.core.scaler import Scaler

MOST_CAUSES = 8
_HINT = 0.8
"""Once something has fired, a signal this near its limit is worth a mention."""


def explain(detector: Detector, scaler: Scaler, normal: Floats, scene: Scene) -> tuple[Cause, ...]:
    """The causes, strongest first. `normal` holds the bands of the indices."""
    inquiry = Inquiry(detector, scaler, scene)
    parts = [*_suspect_new_state(inquiry), *suspect_sensors(inquiry), *suspect_chain(inquiry)]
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
