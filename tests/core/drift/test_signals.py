"""Checks that every signal must pass."""

from dataclasses import replace

import numpy as np
import pytest

from bsimon.core.baseline import learn_baseline
from bsimon.core.drift.charts import WORST
from bsimon.core.drift.signals import NEW_STATE, SENSOR_SIGNALS, Signals, module_of
from bsimon.core.model import fit_model
from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.settings import Settings
from bsimon.core.simulation import Fault, Plant
from bsimon.core.span import Span
from bsimon.core.trail import Tape
from tests.support.scoring import learn

BASELINE, START, ROWS, BATCH = 6_000, 7_000, 8_500, 25
ACCEPTED = BASELINE + 250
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


def after_accepting(model, values, labels):
    """What a stream knows once the alert in its first rows has been accepted."""
    scorer, rows = Scorer(model), np.arange(BASELINE, ACCEPTED)
    scores = scorer.push(np.full(len(rows), scorer.open()), Rows(values[rows], states=labels[rows]))
    tape = Tape(rows, rows, values[rows], labels[rows], rows < 0)
    assert scorer.actions(0).accept("drift", tape, BASELINE + scores.transitions[0].at)
    return scorer.export(np.array([0]))


def lanes_past_their_limits(name, rows, accepted=None):
    faults = (replace(FAULTS[name], start=START + 1_000), accepted) if accepted else (FAULTS[name],)
    values, labels = Plant(seed=1, regimes=3, dwell=8, faults=faults).run(rows)
    model = learn(values[:BASELINE], Settings(Span(500), Span(10)), labels[:BASELINE])
    known = accepted and after_accepting(model, values, labels)
    detector, signal = model.incidents.detector, Signals._fields.index(name)
    own = np.arange(*detector.layout.lanes[signal : signal + 2])
    # Each signal on its own, since some stand aside for others.
    detector.bounds.floors[..., np.setdiff1d(np.arange(len(detector.bounds.counts)), own)] = np.inf
    scorer = Scorer(model)
    slots, past = np.full(BATCH, scorer.open()), set()
    if known:
        assert scorer.restore_windows(slots[:1], known)
        assert scorer.restore_evidence(slots[:1], known)
        scorer.watch.retune(slots[:1], keeps_windows=True)
    for start in range(ACCEPTED if known else BASELINE, rows, BATCH):
        scorer.push(slots, Rows(values[start : start + BATCH], states=labels[start : start + BATCH]))
        past.update(np.flatnonzero(scorer.watch.state["lanes"][0, WORST, own]).tolist())
    return sorted(past)


@pytest.mark.parametrize("name", Signals._fields)
def test_a_signal_is_quiet_on_a_healthy_plant_and_sees_its_own_fault(name):
    assert lanes_past_their_limits(name, START) == []
    found = lanes_past_their_limits(name, ROWS)
    assert 0 in found if Signals._fields.index(name) < SENSOR_SIGNALS else found


@pytest.mark.parametrize("name", Signals._fields)
@pytest.mark.parametrize("kind", ["position", "missing"])
def test_a_signal_still_does_both_once_a_fault_of_another_sensor_is_accepted(name, kind):
    accepted = Fault(kind, BASELINE + 50, size=20 if kind == "position" else 1, feature=3)
    assert lanes_past_their_limits(name, START + 1_000, accepted) == []
    assert lanes_past_their_limits(name, ROWS + 1_000, accepted)


def test_each_signal_of_the_regimes_explains_itself():
    assert [hasattr(module_of(signal), "explain") for signal in range(len(Signals._fields))] == [
        signal >= NEW_STATE for signal in range(len(Signals._fields))
    ]


@pytest.mark.parametrize(("seconds", "modes"), [(60, 2), (600, 1)])
def test_in_a_long_baseline_only_quick_regimes_get_models_of_their_own_readily(seconds, modes):
    random, rows = np.random.default_rng(0), 12_000
    regime = np.cumsum(random.random(rows) < 1 / 15) % 2
    values = random.normal(size=(rows, 8)) + 4 * regime[:, None]
    baseline = learn_baseline(Rows(values, seconds * 10**9 * np.arange(rows)), Settings())
    assert len(fit_model(baseline, Settings()).incidents.detector.readings.centres) == modes
