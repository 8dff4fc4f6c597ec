"""Carries the state that streams had under model version 2 over to today's layout.

That version kept all in double precision, had no means over all sensors, and no averages of over 43 minutes.
Its other lanes mean what they do now, so a stream keeps its experience, its incident and its changes.
"""

import numpy as np

from bsimon.core.arrays import Arrays, Floats
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import BOUND, BY_MEAN, CHART, HAS_STEPPED
from bsimon.core.drift.charts import CENTRE, EPISODE_MEAN, EVERY, HIGH, LOW
from bsimon.core.drift.detector import RECENT_ROWS, Detector, stream_state
from bsimon.core.drift.experience import Start
from bsimon.core.drift.readings import JUMPED, READING
from bsimon.core.drift.signals import NEW_STATE, SENSOR_SIGNALS

_VECTORS_OF_MEMORY = 7


def from_version_2(old: Arrays, detector: Detector, start: Start) -> Arrays:
    """Raises ValueError or LookupError if `old` is not the state of such streams under this model."""
    count, (_, sensors), lanes = len(old["lanes"]), detector.readings.centres.shape, detector.layout.lanes
    if old["lanes"].dtype != np.float64 or old["channels"].shape[2:] != (sensors,):
        raise ValueError("it is not of version 2")
    state = stream_state(detector)
    state.reserve(count)
    new, progress = state.export(np.arange(count)), old["progress"]
    for name in ("modes", "causes", "told", "recent_times"):
        new[name][:] = old[name]
    new["progress"][:, : at.ACKNOWLEDGED] = progress[:, : at.ACKNOWLEDGED]
    new["figures"][:, : at.PROOF] = old["figures"]
    new["figures"][:, at.PROOF] = progress[:, at.OPEN]

    # The lanes that are new start from the baseline, as those of a new stream do.
    new["lanes"][:, [CENTRE, LOW, HIGH, EPISODE_MEAN]], new["experience"][:] = start.centres, start.peaks
    places = [*range(lanes[SENSOR_SIGNALS]), *range(lanes[NEW_STATE], lanes[-1])]
    with np.errstate(over="ignore"):
        new["lanes"][..., places] = old["lanes"][..., : len(places)]
        new["changes"][:, :HAS_STEPPED, places] = old["changes"][..., : len(places)]
        _copy_charts(old, new, places)
        _copy_sensors(old, new, sensors)
    turns = progress[:, at.AGE] // EVERY - progress[:, at.SUMS_AGE] // EVERY
    new["lanes"][:, EPISODE_MEAN, places] /= EVERY * np.maximum(turns, 1)[:, None]
    has_settled = (new["changes"][:, BOUND] != 0) & (new["changes"][:, CHART] != BY_MEAN)
    new["changes"][:, HAS_STEPPED] = has_settled * (1 - detector.bounds.counts)
    return new


def _copy_charts(old: Arrays, new: Arrays, places: list[int]) -> None:
    """Limits are left out, since they follow from experience. The modes' averages start afresh."""
    scales = old["gains"].shape[2] - 1
    centres = new["lanes"][:, CENTRE]
    new["averages"][:], new["peaks"][:] = centres[:, None], centres[:, None, None]
    for name in ("averages", "peaks", "experience"):
        new[name][..., :scales, places] = old[name][..., :scales, : len(places)]
    if scales > 1:
        new["experience"][..., -1, places] = old["experience"][..., -1, : len(places)]
    charts = new["changes"][:, CHART]
    charts[charts == scales] = new["gains"].shape[2] - 1


def _copy_sensors(old: Arrays, new: Arrays, sensors: int) -> None:
    count, width = len(old["lanes"]), new["channels"].shape[2]
    new["channels"][:, :JUMPED, :sensors], new["last_row"][:] = old["channels"], old["channels"][:, READING]
    memory, new["tallies"][:] = np.split(old["memory"], [_VECTORS_OF_MEMORY * sensors], axis=1)
    vectors: Floats = np.zeros((count, _VECTORS_OF_MEMORY, width))
    vectors[..., :sensors] = memory.reshape(count, _VECTORS_OF_MEMORY, sensors)
    new["memory"][:, : _VECTORS_OF_MEMORY * width] = vectors.reshape(count, _VECTORS_OF_MEMORY * width)
    # The ring of recent rows was shorter. Repeating it leaves each of its rows at the place for its age.
    repeats = RECENT_ROWS // old["recent"].shape[1]
    new["recent"][:, :-1] = np.tile(old["recent"], (1, repeats, 1))
