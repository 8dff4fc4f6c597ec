"""Faults put into a simulated plant, and what the engine made of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.engines import batch, default_window, engine_on, fleet, learn, replay
from bsimon.core.arrays import Floats
from bsimon.core.simulation import FAULT_KINDS, Fault, Plant
from bsimon.monitor.engine.output import Alert, NamedCause

RARE_SHARE = 0.05
MEMORIES = (0.0, 0.5, 0.9)
_OF_NO_REGIME = ("novelty", "transitions")
_OF_NO_SENSOR = (*_OF_NO_REGIME, "occupancy", "separation")
SCOPES = {
    "": ({}, FAULT_KINDS),
    ", visits of 8 rows": ({"dwell": 8}, ("occupancy", "transitions")),
    ", rare regime": ({"rare": RARE_SHARE}, [kind for kind in FAULT_KINDS if kind not in _OF_NO_REGIME]),
}
"""The plant's options, and the faults that are tried on it."""


@dataclass(frozen=True)
class Incident:
    """Lengths are in rows."""

    kind: str
    window: int
    alerts: int
    """How many fired from the onset on. One that stood already does not count."""
    delay: float = np.inf
    """From the first row that the fault changed to the first alert."""
    named: str | None = None
    """The kind of that alert's first cause."""
    right_kind: bool = False
    right_place: bool = False
    """The sensor and the regime, where the fault has them."""
    clearing: float = np.nan
    """From the fault's end until no alert stands; infinite if one always does."""


def incidents(seed: int, scope: str, baseline_rows: int, step: int | str) -> Iterator[Incident]:
    """Each kind of fault on one plant: a healthy window, two with the fault, and two to recover."""
    options, kinds = SCOPES[scope]
    plant = Plant(seed, memory=MEMORIES[seed % len(MEMORIES)], **options)
    healthy = replace(plant, machine=1).run(baseline_rows)
    named = learn(batch(healthy.values))
    learned = named.baseline.regimes.assign(named.baseline.scaler.standardise(healthy.values))
    names = [
        str(np.bincount(learned[healthy.labels == k], minlength=1).argmax()) for k in range(plant.regimes)
    ]

    window = default_window(named)
    stop, end, regime = 3 * window, 5 * window, plant.regimes - 1 if plant.rare else None
    faults = [Fault(kind, window, stop, regime=regime, feature=seed % plant.features) for kind in kinds]
    runs = [replace(plant, faults=(fault,)).run(end).values for fault in faults]
    _, alerts = replay(engine_on(named, window={"step": step}), fleet(runs))

    unharmed = plant.run(end).values
    for stream, (fault, values) in enumerate(zip(faults, runs, strict=True)):
        onset = _first_difference(values, unharmed)
        own = [alert for alert in alerts if alert.stream == str(stream) and alert.row > onset]
        fired = [alert for alert in own if alert.firing and alert.kind == "drift"]
        if not fired or fired[0].row > stop:
            yield Incident(fault.kind, window, len(fired))
            continue
        cause = fired[0].causes[0] if fired[0].causes else None
        regimes = [names[k] for k in _regimes_of(fault, plant)]
        yield Incident(
            fault.kind,
            window,
            len(fired),
            fired[0].row - onset,
            cause.kind if cause else None,
            *(judge(cause, fault, named.features, regimes) if cause else (False, False)),
            clearing(own, stop),
        )


def judge(
    cause: NamedCause, fault: Fault, sensors: Sequence[str], regimes: Sequence[str]
) -> tuple[bool, bool]:
    """Whether the kind is right, and whether the place is. Any of `regimes` will do."""
    # Regimes come together by moving, and the part that moved an index is named before the index.
    kinds = ("separation", "position") if fault.kind == "separation" else (fault.kind,)
    sensor = fault.kind in _OF_NO_SENSOR or cause.feature == sensors[fault.feature or 0]
    regime = not regimes or cause.regime in regimes or (cause.kind, cause.regime) == ("separation", None)
    return cause.kind in kinds, sensor and regime


def clearing(alerts: Sequence[Alert], stop: int) -> float:
    """Rows from `stop` to the first time that no alert stands."""
    if not [alert for alert in alerts if alert.row <= stop][-1].firing:
        return 0
    return next((alert.row - stop for alert in alerts if alert.row > stop), np.inf)


def _first_difference(values: Floats, others: Floats) -> int:
    differs = (values != others).any(axis=1)
    return int(differs.argmax()) if differs.any() else len(values)


def _regimes_of(fault: Fault, plant: Plant) -> list[int]:
    """The true regimes that a cause may name. Empty if the fault is in them all."""
    regime, centres = fault.regime or 0, plant.layout.centres[:-1]
    if fault.kind == "separation":
        return [int(k) for k in np.argsort(np.linalg.norm(centres - centres[regime], axis=1))[:2]]
    return [regime] if fault.kind == "occupancy" or fault.regime is not None else []
