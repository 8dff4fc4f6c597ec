"""Samples of the baseline and of other rows, on axes that the baseline fixes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Floats
from bsimon.core.recent import Excerpt
from bsimon.core.scaler import Scaler

MOST_SENSORS = 8
_FARTHEST = 1e6
"""In standard deviations."""


@dataclass(frozen=True)
class RegimeMap:
    """With over two features, the first two axes are the baseline's principal components.

    The others are `sensors`. Labels alone have no axes.
    """

    sensors: tuple[str, ...]
    centre: Floats
    spread: Floats
    """(axes,): `centre + spread * point` is in the axis's own unit."""
    baseline: Excerpt
    now: Excerpt


def project(
    features: tuple[str, ...],
    scaler: Scaler,
    baseline: Excerpt,
    now: Excerpt,
    blamed: Sequence[str],
    most: int,
) -> RegimeMap:
    """With the `blamed` sensors first, and `most` rows of either sample."""
    baseline, now = _thinned(baseline, most), _thinned(now, most)
    places = {name: place for place, name in enumerate(features)}
    sensors = [name for name in dict.fromkeys((*blamed, *places)) if name in places][:MOST_SENSORS]
    columns = [places[name] for name in sensors]
    has_components = len(features) > 2 and len(baseline.rows) > 2
    directions = _components(baseline.points) if has_components else np.zeros((0, len(features)))

    def placed(sample: Excerpt) -> Excerpt:
        # A missing reading counts as the baseline's mean.
        points = np.hstack([np.nan_to_num(sample.points) @ directions.T, sample.points[:, columns]])
        return sample._replace(points=points.astype(np.float32))

    centre = np.append(np.zeros(len(directions)), scaler.centre[columns])
    spread = np.append(np.ones(len(directions)), scaler.spread[columns])
    return RegimeMap(tuple(sensors), centre, spread, placed(baseline), placed(now))


def _thinned(excerpt: Excerpt, most: int) -> Excerpt:
    chosen = np.linspace(0, len(excerpt.rows) - 1, min(len(excerpt.rows), most)).astype(np.int64)
    points = excerpt.points[chosen].clip(-_FARTHEST, _FARTHEST)
    return Excerpt(excerpt.rows[chosen], points, excerpt.labels[chosen])


def _components(sample: NDArray[np.float32]) -> Floats:
    """(2, d). The largest weight of each is positive, so that the map never flips."""
    points = np.nan_to_num(sample).astype(np.float64)
    directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:2]
    largest = directions[[0, 1], np.abs(directions).argmax(axis=1)]
    return np.asarray(directions * np.sign(largest)[:, None])
