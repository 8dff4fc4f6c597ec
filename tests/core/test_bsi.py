import numpy as np
import pytest
from scipy.stats import entropy

from bsimon.core.bsi import bsi


def test_the_reference_pair():
    assert bsi([0.95, 0.05], [0.01, 0.99]) == pytest.approx(0.18475, abs=5e-6)


@pytest.mark.parametrize("share", [0, 1e-12, 0.1, 0.5, 0.8])
def test_reversed_shares_give_the_binary_entropy(share):
    p = [share, 1 - share]
    assert bsi(p, p[::-1]) == pytest.approx(entropy(p, base=2), rel=1e-5, abs=0)


@pytest.mark.parametrize(("beta", "expected"), [(-1, 0.060335), (0, 0.708851), (1, 1)])
def test_the_fairness_curve(beta, expected):
    p = np.array([0.95, 0.049, 0.001])
    assert bsi(p, ((1 + beta) * p + (1 - beta) * p[::-1]) / 2) == pytest.approx(expected, abs=5e-7)


def test_amounts_count_as_shares():
    assert bsi([950, 50], [3e300, 297e300]) == pytest.approx(bsi([0.95, 0.05], [0.01, 0.99]))


def test_nothing_to_share_is_undefined():
    assert np.isnan(bsi([1, 2], [0, 0]))
    assert np.isnan(bsi([0, 0], [1, 2]))


def test_a_negative_amount_is_refused():
    with pytest.raises(ValueError, match="not negative"):
        bsi([1, 2], [3, -1])
