"""The normal band of each index, from the baseline's own windows."""

from statistics import NormalDist

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift.limits import student_quantile
from bsimon.core.jit import inline

INDICES = ("bsi", "bsi_radius", "dbi")

_BUDGET_SHARE = 0.1
_MARGIN = 1.5


def fit_bands(indices: Floats, windows: float, false_alarm_rate: float) -> Floats:
    """Low, middle and high, (3, 3), for the three `indices`, (3, m); NaN for one that is mostly undefined.

    The m windows overlap: the baseline is `windows` of them long.
    """
    z = -NormalDist().inv_cdf(false_alarm_rate * _BUDGET_SHARE / (2 * len(INDICES)))
    reach = student_quantile(z, np.array(2 * windows)) * np.sqrt((windows + 1) / max(windows - 1, 1))
    bands = np.full((len(INDICES), 3), np.nan)
    for band, name, values in zip(bands, INDICES, indices, strict=True):
        # On these scales the indices scatter about evenly: a distance between shares, and a log ratio.
        with np.errstate(divide="ignore"):
            even = np.log(values) if name == "dbi" else -np.sqrt(np.maximum(1 - values, 0))
        even = even[np.isfinite(even)]
        if len(even) < max(len(values) / 2, 2):
            continue
        middle = even.mean()
        widths = np.maximum(
            reach * even.std(), _MARGIN * np.array([middle - even.min(), even.max() - middle])
        )
        edges = middle + np.array([-1, 0, 1]) * np.maximum(widths, 0.01)[[0, 0, 1]]
        band[:] = np.exp(np.minimum(edges, 700)) if name == "dbi" else 1 - np.clip(edges, -1, 0) ** 2
    return bands


@inline
def band_ratio(bands: Floats, indices: Floats) -> float:
    """How far the index that is furthest out has gone, as a share of the way to its band's edge."""
    ratio = 0.0
    for index in range(len(bands)):
        distance = indices[index] - bands[index, 1]
        edge = bands[index, 2 if distance > 0 else 0]
        # A BSI that reaches 0 or 1 has not passed it. NaN is never larger.
        if edge != 0 and edge != 1 and distance / (edge - bands[index, 1]) > ratio:
            ratio = distance / (edge - bands[index, 1])
    return ratio
