"""The simulated plant does what its settings say, and each fault changes only what it is named for."""

from itertools import islice

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from bsimon.core.simulation import FAULT_KINDS, Fault, Plant

ROWS = 60_000


def traits(run):
    """Of the plant's switching, and of its sensors while in regime 1."""
    values, labels = run
    inside = values[labels == 1] / Plant().layout.units
    steps = np.diff(labels)
    staying = (labels[1:] == 1) & (steps == 0)
    return {
        "shares": np.bincount(labels, minlength=5) / len(labels),
        "order": np.mean(steps[steps != 0] % 4 == 1),
        "means": inside.mean(axis=0),
        "spreads": inside.std(axis=0),
        "correlations": np.corrcoef(inside.T),
        "memory": np.corrcoef(values[:-1][staying, 0], values[1:][staying, 0])[0, 1],
    }


@pytest.mark.parametrize(
    ("fault", "changes"),
    [
        (Fault("occupancy", 0, regime=2), {"shares"}),
        (Fault("volume", 0, regime=1), {"spreads"}),
        (Fault("volume", 0, regime=2), set()),
        (Fault("position", 0), {"means"}),
        (Fault("separation", 0, regime=1), {"means"}),
        (Fault("novelty", 0, 30_000, regime=3, size=1), {"shares", "order"}),
        (Fault("transitions", 0), {"order"}),
        (Fault("dynamics", 0), {"memory"}),
        (Fault("dynamics", 0, feature=None), {"memory"}),
        (Fault("correlation", 0), {"correlations"}),
    ],
    ids=lambda value: getattr(value, "kind", None),
)
def test_a_fault_changes_only_what_it_names(fault, changes):
    healthy = traits(Plant(dwell=10).run(ROWS))
    faulty = traits(Plant(dwell=10, faults=(fault,)).run(ROWS))
    slack = {
        "shares": 0.03,
        "order": 0.05,
        "means": 0.2,
        "spreads": 0.1,
        "correlations": 0.08,
        "memory": 0.05,
    }
    assert {name for name in healthy if np.abs(faulty[name] - healthy[name]).max() > slack[name]} == changes


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_changes_no_row_before_its_start(kind):
    healthy, faulty = Plant().run(5000).values, Plant(faults=(Fault(kind, 3000),)).run(5000).values
    assert np.array_equal(healthy[:3000], faulty[:3000])
    assert not np.array_equal(healthy[3000:], faulty[3000:])


def test_sensor_faults_last_from_start_to_stop():
    faults = (
        Fault("stuck", 1000, 5000),
        Fault("missing", 10, 20, feature=1),
        Fault("trend", 2000, feature=2),
    )
    plant = Plant(regimes=1, faults=faults)
    healthy, faulty = Plant(regimes=1).run(6000).values, plant.run(6000).values
    assert (faulty[1000:5000, 0] == healthy[1000, 0]).all()
    assert np.array_equal(faulty[5000:, 0], healthy[5000:, 0])
    assert np.array_equal(np.flatnonzero(np.isnan(faulty[:, 1])), np.arange(10, 20))
    deviation = plant.layout.units[2] * plant.layout.spreads[0, 2]
    assert (faulty - healthy)[[2000, 3000, 4000], 2] / deviation == pytest.approx([0, 3, 6])


@pytest.mark.parametrize("size", [1, 700, 5000])
def test_blocks_of_any_size_are_the_same_rows(size):
    plant = Plant(memory=0.9, tails=4, faults=(Fault("stuck", 100),))
    blocks = [block.values for block in islice(plant.blocks(size), 10_000 // size)]
    assert np.array_equal(np.concatenate(blocks), plant.run(10_000 // size * size).values)


def test_switching_has_the_stated_shares_and_dwell():
    plant = Plant(rare=0.04, dwell=10)
    labels = plant.run(ROWS).labels
    assert plant.shares[-1] == pytest.approx(0.04)
    assert np.bincount(labels) / ROWS == pytest.approx(plant.shares, rel=0.1)
    assert ROWS / np.count_nonzero(np.diff(labels)) == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("features", [1, 2, 16])
def test_regimes_and_the_novelty_keep_their_distance(features):
    centres = Plant(features=features, regimes=6, separation=10).layout.centres
    assert pdist(centres[:-1]).min() == pytest.approx(10)
    assert pdist(centres).min() > 9.9


def test_noise_has_the_stated_character():
    def noise(feature=0, **settings):
        values = Plant(regimes=1, **settings).run(ROWS).values[:, feature]
        return (values - values.mean()) / values.std()

    slow, daily = noise(memory=0.97), noise(cycle=3, day=100)
    assert np.mean(slow[1:] * slow[:-1]) == pytest.approx(0.97, abs=0.01)
    assert np.mean(daily[100:] * daily[:-100]) > 0.6
    assert np.mean(noise(tails=4) ** 4) > 6
    assert np.mean(noise(skew=1) ** 3) > 1
    assert len(np.unique(noise(7, quantised=1))) < 10
    bursts = noise(7, bursty=1)
    assert np.mean(bursts == bursts.min()) == pytest.approx(0.9, abs=0.02)


def test_machines_of_a_fleet_share_regimes_but_not_rows():
    first, second = Plant(machine=0).run(ROWS), Plant(machine=1).run(ROWS)
    assert not np.array_equal(first.labels, second.labels)
    assert traits(first)["means"] == pytest.approx(traits(second)["means"], abs=0.1)


def test_every_sensor_has_a_name_of_its_own():
    assert len(set(Plant(features=256).names)) == 256


@pytest.mark.parametrize("fault", [Fault("transitions", 0), Fault("stuck", 0, feature=8)])
def test_an_impossible_fault_is_refused(fault):
    with pytest.raises(ValueError, match=fault.kind):
        Plant(regimes=2, faults=(fault,))
