"""The measures that need rows, from a stream's sample."""

import math

import numpy as np

from bsimon.core.ecp import stream_ecp
from bsimon.core.gpe import INTERVALS, gpe
from bsimon.core.recent import Excerpt
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.runtime.status import Measures

FEWEST_READINGS = 2 * INTERVALS
_ROWS_PER_STATE = 10
_LEAST_RELAXATIONS = 20
_LEAST_CONNECTED = 0.99


def measure(detail: StreamDetail, lag: int) -> Measures:
    points, labels = detail.recent.points.astype(float), detail.recent.labels.astype(np.int64)
    is_given = detail.regime_kind == "given"
    ecp = math.nan
    if len(points) >= FEWEST_READINGS:
        varies = detail.scaler.varies
        ecp = stream_ecp((points * detail.scaler.metric)[:, varies], labels, learned=not is_given).p_value
    # The entropy does not depend on a feature's unit or origin, so standardised points will do.
    has_enough = np.count_nonzero(~np.isnan(points), axis=0) >= FEWEST_READINGS
    entropy = np.where(has_enough, gpe(points).entropy, np.nan)
    timescale = slowest_timescale(detail.recent, lag) if is_given else math.nan
    return Measures(ecp, timescale, detail.features, entropy)


def slowest_timescale(sample: Excerpt, lag: int) -> float:
    """In rows. NaN unless the sample is fine enough to resolve it, and long enough to hold it many times."""
    from bsimon.core.markov import fit_markov  # It brings SciPy's graphs, which most daemons never need.

    known = sample.labels >= 0
    states, codes = np.unique(sample.labels[known], return_inverse=True)
    if len(states) < 2 or len(codes) < _ROWS_PER_STATE * len(states):
        return math.nan
    labels = np.full(len(known), -1)
    labels[known] = codes
    stride = int(sample.rows[1] - sample.rows[0])
    steps = max(round(lag / stride), 1)
    chain = fit_markov(labels, np.zeros(len(labels), bool), len(states), steps)
    if chain.connected[codes].mean() < _LEAST_CONNECTED or not len(chain.timescales):
        return math.nan
    slowest = float(chain.timescales[0])
    return slowest * stride if steps <= slowest <= len(codes) / _LEAST_RELAXATIONS else math.nan
