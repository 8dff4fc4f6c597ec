"""Carries what an operator has accepted of a stream over to a model that was fitted with other settings.

The stream gathers its experience afresh. What it was told is converted, since the new model measures each
sensor in other deviations, and may have other modes.
"""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift import detector as at
from bsimon.core.drift.accepting import SETTLING_WINDOWS, Accepting
from bsimon.core.drift.changes import LEAST, MOST
from bsimon.core.drift.controls import Controls
from bsimon.core.drift.episodes import first_episode
from bsimon.core.drift.experience import RECORD
from bsimon.core.drift.readings import GAIN
from bsimon.core.drift.signals import (
    BALANCE,
    ERROR,
    JUMP,
    LEVEL,
    NEW_STATE,
    SENSOR_SIGNALS,
    STUCK,
    balance,
    module_of,
)
from bsimon.core.jumps import Jumps, Relations
from bsimon.core.offsets import SPARE, Offsets
from bsimon.core.step_search import step_between


def carry(former: Controls, own: Controls, places: Ints, has_same_regimes: bool) -> None:
    """`own` has had no row yet. `places`, (2, n), has the sensors that both watch, as each numbers them."""
    has_range = np.any(former.stream.changes[LEAST] < former.stream.changes[MOST])
    if not (has_range or former.tallies(BALANCE)[balance.LEARNED :].any()):
        return  # Every accept leaves one or the other.
    stream, (old, new) = own.stream, places
    first_episode(stream, own.start, own.detector.bounds, own.incidents.policy, former.time)
    # At the age of 0, its first row would begin all over again.
    stream.progress[at.AGE], stream.recent_times[0], stream.last_row[:] = 1, former.time, np.nan
    own.calibration.adopt(own.slot, former.calibration, former.slot, places)

    spreads = former.model.scaler.spread[old] / own.model.scaler.spread[new]
    gains = own.detector.readings.constants[GAIN]
    scales = spreads * gains[new] / former.detector.readings.constants[GAIN, old]
    for signal in range(SENSOR_SIGNALS):
        lanes = former.layout.lanes[signal] + old, own.layout.lanes[signal] + new
        _carry_ranges(former, own, *lanes, scales if signal < STUCK else 1.0)
    there, here = (
        np.arange(each.layout.lanes[SENSOR_SIGNALS], each.layout.lanes[-1]) for each in (former, own)
    )
    _carry_ranges(former, own, there, here, 1.0)
    for signal in range(NEW_STATE, BALANCE) if has_same_regimes else ():
        if len(own.tallies(signal)) == len(former.tallies(signal)) > 0:
            models = own.detector.signals[signal], former.detector.signals[signal]
            module_of(signal).carry(*models, own.tallies(signal), former.tallies(signal))

    steps = np.zeros((2, own.width))
    if (jumps := former.steps.of(former.slot, Jumps)) and Jumps.suits(own.model):
        own.steps.put(own.slot, jumps.converted(places, spreads, Relations.of(own.model).zeros, own.swings()))
    else:
        steps[:, new] = former.steps.reach(former.slot, former.width)[:, old] * spreads * gains[new]
    _carry_steps(former, own, steps)
    own.tallies(BALANCE)[balance.LEARNED :] = former.tallies(BALANCE)[balance.LEARNED :]
    own.excuse_indices(np.inf if own.calibration.progress(own.slot) else 0, SETTLING_WINDOWS)
    own.renew(afresh=True)


def _carry_ranges(former: Controls, own: Controls, old: Ints, new: Ints, scales: Floats | float) -> None:
    """The `new` lanes get the accepted ranges of the `old` ones, and the room that those have for swings."""
    ranges = former.stream.changes[[LEAST, MOST]][:, old]
    has_range = ranges[0] < ranges[1]
    converted = (ranges - former.start.centres[old]) * scales + own.start.centres[new]
    own.stream.changes[LEAST:, new[has_range]] = converted[:, has_range]

    # The last chart is the modes', however many time scales come before it.
    charts = np.append(np.minimum(np.arange(own.detector.scales), former.detector.scales - 1), -1)
    swings = former.stream.experience[RECORD][:, charts][..., old] * scales * has_range
    records = own.stream.experience[RECORD]
    records[..., new] = np.maximum(records[..., new], swings)


def _carry_steps(former: Controls, own: Controls, steps: Floats) -> None:
    """`steps`, (2, D), are the former offsets' ends. Each model takes a step in the way that suits it."""
    changes, widening = own.stream.changes, own.widening()
    levels = changes[LEAST:, widening.of(LEVEL)]
    levels = (levels - own.start.centres[widening.of(LEVEL)]) * (levels[0] < levels[1])
    # With one mode, a step was a range of levels. Among several, it would be taken for another mode.
    were_levels = not Offsets.suits(former.model)
    if Offsets.suits(own.model) and (step := step_between(own.model, steps + were_levels * levels / SPARE)):
        moved = (step.doubt > 0) & were_levels
        changes[LEAST:, own.lanes_of(moved, (LEVEL, JUMP, ERROR))] = 0
        steps, levels = steps * (step.doubt == 0), levels * ~moved
        Accepting(own).take_in_step(step)
    for shifts in SPARE * steps + levels:
        widening.allow_shifts(shifts)
