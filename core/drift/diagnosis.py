"""Names what changed, root first.

A sensor that goes wrong upsets the prediction of every other, and rows that fit no regime upset the regimes'
order. So sensors come before regimes, and a further sensor is named only if those before it cannot have
caused what it shows.
"""

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Floats
from bsimon.core.drift.changes import BY_MEAN
from bsimon.core.drift.detector import MOST_CAUSES, RECENT_ROWS
from bsimon.core.drift.evidence import Evidence, Finding, onset, stored_causes
from bsimon.core.drift.experience import MEAN
from bsimon.core.drift.signals import (
    ERROR,
    JUMP,
    LEVEL,
    MISFIT,
    MISSING,
    NEW_STATE,
    NOISE,
    STUCK,
    SURGE,
    UNREST,
    Signals,
    module_of,
)
from bsimon.core.drift.signals.pooling import GAIN, WEIGHT
from bsimon.core.drift.symptoms import Symptoms
from bsimon.core.results import Cause

_ECHO = 1.5
"""A sensor's error is an echo up to this multiple of what the others' faults predict."""
_LAST_ROWS = 8
_LEADERS = 3
_ROOT = 8
"""A sensor is this many times more suspect if it has been the root so far."""


def diagnose(evidence: Evidence) -> list[Finding]:
    sensors = _of_sensors(evidence) or _of_pool(evidence, SURGE) or _of_pool(evidence, UNREST)
    sensors = sensors or _of_misfit(evidence)
    order = (_of_machine(evidence, signal) for signal in range(NEW_STATE + 1, len(Signals._fields)))
    found = [_of_machine(evidence, NEW_STATE), _novelty(evidence, sensors), *sensors, *order]
    return [finding for finding in found if finding]


def _of_machine(evidence: Evidence, signal: int) -> Finding | None:
    own = slice(*evidence.detector.layout.lanes[signal : signal + 2])
    if not np.count_nonzero(strengths := evidence.strength[own] * evidence.out[own]):
        return None
    model, memory = evidence.detector.signals[signal], evidence.memory_of(signal)
    cause, rows = module_of(signal).explain(model, memory, int(strengths.argmax()), evidence.age)
    return Finding(cause, float(strengths.max()), 1.0, rows)


def _of_pool(evidence: Evidence, signal: int) -> list[Finding]:
    """No sensor is past its own limits, but together they are. These add the most."""
    if not evidence.out[evidence.detector.layout.lanes[signal]]:
        return []
    model = evidence.detector.signals.surge if signal == SURGE else evidence.detector.signals.unrest
    sizes = module_of(signal).sizes(model, evidence.memory_of(signal))
    symptom = Symptoms.displaced if signal == SURGE else Symptoms.restless
    leaders = _leaders(np.abs(sizes) * model.pool[GAIN])
    return [symptom(Symptoms(evidence, sensor), float(sizes[sensor])) for sensor in leaders]


def _of_misfit(evidence: Evidence) -> list[Finding]:
    if not evidence.out[evidence.detector.layout.lanes[MISFIT]]:
        return []
    jumps = evidence.by_sensor(evidence.stream.averages[0])[JUMP]
    leaders = _leaders(np.abs(jumps) * evidence.detector.signals.surge.pool[WEIGHT, : len(jumps)])
    return [Symptoms(evidence, sensor).displaced(float(jumps[sensor])) for sensor in leaders]


def _leaders(sizes: NDArray[np.floating]) -> list[int]:
    largest = np.argsort(-sizes, kind="stable")[:_LEADERS].tolist()
    return [sensor for sensor in largest if sizes[sensor] > sizes.max() / 2]


def _of_sensors(evidence: Evidence) -> list[Finding]:
    out, shifts = evidence.by_sensor(evidence.out), np.abs(evidence.by_sensor(evidence.shifts))
    if not out.any():
        return []
    root, *others = np.argsort(-_suspicion(evidence), kind="stable").tolist()
    strengths, fastest = (
        evidence.by_sensor(each) for each in (evidence.strength, evidence.stream.averages[0] - evidence.usual)
    )
    blamed, sizes = [root], np.maximum(shifts, np.abs(fastest))[[LEVEL, ERROR, NOISE]].max(axis=0)
    # What is left of a sensor's errors beyond its own limits must be more than an echo.
    excess = (out * shifts * (1 - 1 / np.maximum(strengths, 1)))[[ERROR, NOISE]].max(axis=0)
    for sensor in np.compress(out[:, others].any(axis=0), others).tolist():
        echo = _ECHO * evidence.weights[blamed, sensor] @ sizes[blamed]
        if len(blamed) < MOST_CAUSES and (
            out[[LEVEL, JUMP, STUCK, MISSING], sensor].any() or excess[sensor] > echo
        ):
            blamed.append(sensor)
    found = [Symptoms(evidence, sensor).finding() for sensor in blamed]
    # A frozen reading is no echo. A missing one is estimated, so it is the root of nothing else.
    return sorted(found, key=lambda finding: {"stuck": -1, "missing": 1}.get(finding.cause.kind, 0))


def _suspicion(evidence: Evidence) -> Floats:
    """(D,). Of one sensor's fault and its echoes, its own prediction errors are the least usual.

    Two sensors that mirror each other have the same errors, so it also counts which of them has moved.
    """
    floors = evidence.detector.bounds.floors[:, 0].min(axis=0)
    # All are compared on the chart that shows the fault best. On a shorter one, noise would outdo it.
    lanes = np.flatnonzero(evidence.by_sensor(evidence.out))
    chart = int(evidence.charts[lanes[evidence.strength[lanes].argmax()]])
    shifts = evidence.shifts if chart == BY_MEAN else evidence.averages_on(chart) - evidence.usual
    ordinary = np.maximum(evidence.stream.experience[MEAN, :, max(chart, 0)].max(axis=0), floors / 10)
    unusual = evidence.by_sensor(np.abs(shifts) / ordinary)
    predicted, own = unusual[[ERROR, NOISE]].max(axis=0), unusual[[LEVEL, JUMP]].max(axis=0)
    # What only a slow average has found is too faint to show in a few rows.
    rows = _LAST_ROWS if chart <= 0 else RECENT_ROWS // 2
    moves = np.nansum(np.abs(np.diff(evidence.recent[:rows], axis=0)), axis=0) / min(
        rows, len(evidence.recent)
    )
    moved = moves / np.maximum(evidence.detector.signals.noise.steps, 0.05)
    suspicion = (predicted + own) * np.sqrt((0.5 + own) * (0.5 + moved))
    # The root stays the root, unless another sensor has itself moved.
    if (told := stored_causes(evidence.stream.causes[0])) and told[0].feature is not None:
        may_lead = evidence.by_sensor(evidence.out)[[LEVEL, JUMP]].any(axis=0) | evidence.is_frozen
        may_lead[told[0].feature] = True
        suspicion *= np.where(may_lead, _ROOT, 1)
    broken = evidence.by_sensor(evidence.out)[[STUCK, MISSING]].any(axis=0)
    return np.where(
        np.isfinite(evidence.by_sensor(floors)[LEVEL]), np.log1p(suspicion) + 1_000 * broken, -1.0
    )


def _novelty(evidence: Evidence, sensors: list[Finding]) -> Finding | None:
    """Where there are modes, rows in which several sensors are far out together fit none of them."""
    if len(evidence.detector.readings.centres) < 2 or not sensors or not evidence.is_broad:
        return None
    rows = onset(evidence.unfit.astype(float))
    cause = Cause("novelty", None, sensors[0].cause.feature, float(evidence.unfit[:rows].mean()), 0.0)
    return Finding(cause, sensors[0].strength, 0.0, rows)
