import numpy as np
import pytest

from benchmarks.alerts import delay, stands
from benchmarks.cusum import Cusum, transition_matrix
from benchmarks.detection import tells_shift
from benchmarks.synthetic import DoubleWell
from bsimon.core.simulation import Fault, Plant


def test_an_alert_stands_from_its_own_row_whatever_other_kinds_do():
    told = [(2, "drift", "firing"), (3, "drift", "firing"), (5, "drift", "resolved"), (5, "change", "firing")]
    lines = [{"row": row, "kind": kind, "status": status} for row, kind, status in told]
    assert stands(lines, 6).tolist() == [False, True, True, True, False, False]
    assert stands(lines, 6, "change").tolist() == [False] * 4 + [True] * 2
    assert [delay(lines, start) for start in (0, 2, 3)] == [2, 1, np.inf]


@pytest.mark.parametrize(
    ("kind", "value", "is_told"),
    [("position", 4, True), ("position", 8, False), ("position", 18, False), ("trend", 4, False)],
)
def test_a_shift_is_told_by_a_position_cause_of_about_its_size(kind, value, is_told):
    line = {"causes": [{"kind": kind, "feature": "flow", "value": value, "expected": 10}]}
    assert tells_shift([line], "flow", -8) == is_told
    assert not tells_shift([line], "current", -8)


@pytest.mark.parametrize("fault", [None, Fault("occupancy", 0), Fault("transitions", 0)])
def test_the_cusum_is_told_the_plants_true_transitions(fault):
    plant = Plant(features=1, dwell=8, faults=(fault,) if fault else ())
    labels, counts = plant.run(100_000).labels, np.zeros((4, 4))
    np.add.at(counts, (labels[:-1], labels[1:]), 1)
    np.testing.assert_allclose(
        counts / counts.sum(axis=1)[:, None], transition_matrix(plant, fault), atol=0.01
    )


def test_the_cusum_keeps_its_budget_on_other_rows():
    cusum = Cusum.told(Plant(dwell=8), Fault("occupancy", 0), 0.01)
    over = cusum.statistic(Plant(seed=5, features=1, dwell=8).run(300_000).labels) > cusum.limit
    assert 0.007 < over.mean() < 0.014


def test_the_double_well_forgets_its_side_at_the_stated_timescale():
    side = np.sign(DoubleWell.with_timescale(500).walk(np.random.default_rng(0), 2_000_000) - 10)
    assert np.corrcoef(side[:-500], side[500:])[0, 1] == pytest.approx(np.exp(-1), abs=0.05)
