"""Every measure of one labelling of a table."""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.calinski_harabasz import calinski_harabasz
from bsimon.core.centroids import compact, find_centroids
from bsimon.core.dbi_mean_distance import dbi_mean_distance
from bsimon.core.ecp import SPARING, THOROUGH, Ecp, ecp
from bsimon.core.ecp.choice import Null
from bsimon.core.ecp.gaussian import clusterer_of
from bsimon.core.regimes.learn import given_regimes
from bsimon.core.scaler import Scaler
from bsimon.core.silhouette import Silhouette, silhouette
from bsimon.core.table import TableScores, score_table


class Assessment(NamedTuple):
    """NaN is undefined."""

    table: TableScores
    dbi_mean_distance: float
    calinski_harabasz: float
    silhouette: Silhouette
    ecp: Ecp


def assess(
    points: Floats,
    labels: Ints,
    scaler: Scaler,
    *,
    method: str | None = None,
    null: Null | None = None,
    timed: bool = False,
    components: int | None = None,
    volumes: tuple[float, ...] | None = None,
) -> Assessment:
    """Measure at least one of `points` (n, D) under `labels` (n,), none negative.

    `method` is the learner that made the labels, if one did. All measures use the same sensors, and the same
    estimates of missing readings, as a monitor's window would.
    """
    filled = blind = points
    if np.isnan(points).any():
        regimes = given_regimes(points, scaler, labels, int(labels.max()) + 1)
        # An estimate that knows the label would be evidence for the label.
        filled, blind = regimes.fill(points, labels), regimes.fill(points, np.full_like(labels, -1))
    table = score_table(points, filled, labels, scaler, components, volumes)
    used = np.flatnonzero(table.regimes.working)
    if not len(used):
        return Assessment(table, math.nan, math.nan, Silhouette(math.nan, len(labels)), Ecp(math.nan))

    metric = scaler.metric[used] / scaler.metric[used].max()
    values, labels = filled.take(used, axis=1) * metric, compact(labels)
    centroids = find_centroids(values, labels)
    chance = ecp(
        values if blind is filled else blind.take(used, axis=1) * metric,
        labels,
        null or ("gaussian" if method else None),
        timed=timed,
        clusterer=clusterer_of(method or "kmeans"),
        effort=SPARING if method == "entropy" else THOROUGH,
    )
    return Assessment(
        table,
        dbi_mean_distance(centroids, labels),
        calinski_harabasz(centroids),
        silhouette(values, labels),
        chance,
    )
