"""Checks that every signal must pass."""

import numpy as np
import pytest

from bsimon.core.drift.charts import WORST
from bsimon.core.drift.signals import NEW_STATE, SENSOR_SIGNALS, Signals, module_of
from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.settings import Settings
from bsimon.core.simulation import Fault, Plant
from bsimon.core.span import Span
from tests.support.scoring import learn

BASELINE, START, ROWS, BATCH = 6_000, 7_000, 8_500, 250
FAULTS = {
    "level": Fault("position", START, size=8),
    "jump": Fault("position", START, size=8),
    "error": Fault("position", START, size=8),
    "noise": Fault("volume", START, size=6),
    "stuck": Fault("stuck", START),
    "missing": Fault("missing", START),
    "unrest": Fault("volume", START, size=3, feature=None),
    "surge": Fault("position", START, size=6, feature=None),
    "misfit": Fault("volume", START, size=5, feature=None),
    "new_state": Fault("novelty", START),
    "visits": Fault("occupancy", START, size=8),
    "routes": Fault("transitions", START),
    "balance": Fault("occupancy", START, size=30),
}


def lanes_past_their_limits(name, rows):
    values, labels = Plant(seed=1, regimes=3, dwell=8, faults=(FAULTS[name],)).run(rows)
    model = learn(values[:BASELINE], Settings(Span(500), Span(10)), labels[:BASELINE])
    detector, signal = model.incidents.detector, Signals._fields.index(name)
    own = np.arange(*detector.layout.lanes[signal : signal + 2])
    # Each signal on its own, since some stand aside for others.
    detector.bounds.floors[..., np.setdiff1d(np.arange(len(detector.bounds.counts)), own)] = np.inf
    scorer = Scorer(model)
    slots, past = np.full(BATCH, scorer.open()), set()
    for start in range(BASELINE, rows, BATCH):
        scorer.push(slots, Rows(values[start : start + BATCH], states=labels[start : start + BATCH]))
        past.update(np.flatnonzero(scorer.watch.state["lanes"][0, WORST, own]).tolist())
    return sorted(past)


@pytest.mark.parametrize("name", Signals._fields)
def test_a_signal_is_quiet_on_a_healthy_plant_and_sees_its_own_fault(name):
    assert lanes_past_their_limits(name, START) == []
    found = lanes_past_their_limits(name, ROWS)
    assert 0 in found if Signals._fields.index(name) < SENSOR_SIGNALS else found


def test_each_signal_of_the_regimes_explains_itself():
    assert [hasattr(module_of(signal), "explain") for signal in range(len(Signals._fields))] == [
        signal >= NEW_STATE for signal in range(len(Signals._fields))
    ]
