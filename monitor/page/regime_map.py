"""Samples of the baseline and of the latest rows, on axes that the baseline fixes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.recent import Excerpt
from bsimon.monitor.engine.detail import StreamDetail

MOST_POINTS = 400
MOST_SENSORS = 8
_FARTHEST = 1e6
"""In standard deviations."""


def regime_map(detail: StreamDetail, blamed: Sequence[str] = ()) -> dict[str, Any]:
    """Each axis has a value for each sampled row; `centre + spread * value` is in its own unit.

    With over two features, the first two axes are the baseline's principal components. The others are
    sensors, the `blamed` ones first. Labels alone have no axes. `rows` are how many each sample spans.
    """
    (normal, normal_labels), (now, now_labels) = _thinned(detail.baseline), _thinned(detail.recent)
    scaler, axes = detail.scaler, []

    def add(name: str, of_normal: Floats, of_now: Floats, **more: object) -> None:
        axes.append({"name": name, "baseline": of_normal.round(2).tolist(), "now": of_now.round(2).tolist()})
        axes[-1].update(more)

    if len(detail.features) > 2 and len(normal) > 2:
        # A missing reading counts as the baseline's mean.
        known, known_now = np.nan_to_num(normal), np.nan_to_num(now)
        for number, direction in enumerate(_components(known), 1):
            add(f"Component {number}", known @ direction, known_now @ direction, centre=0, spread=1)

    places = {name: place for place, name in enumerate(detail.features)}
    for name in [name for name in dict.fromkeys((*blamed, *places)) if name in places][:MOST_SENSORS]:
        at = places[name]
        centre, spread = float(scaler.centre[at]), float(scaler.spread[at])
        add(name, normal[:, at], now[:, at], centre=centre, spread=spread, sensor=True)
    reach = [int(np.ptp(each.rows)) + 1 if len(each.rows) else 0 for each in (detail.baseline, detail.recent)]
    return {"axes": axes, "rows": reach, "baseline": normal_labels.tolist(), "now": now_labels.tolist()}


def _thinned(excerpt: Excerpt) -> tuple[Floats, Ints]:
    rows = len(excerpt.labels)
    chosen = np.linspace(0, rows - 1, min(rows, MOST_POINTS)).astype(np.int64)
    points = excerpt.points[chosen].astype(np.float64).clip(-_FARTHEST, _FARTHEST)
    return points, excerpt.labels[chosen].astype(np.int64)


def _components(points: Floats) -> Floats:
    """(2, d). The largest weight of each is positive, so that the map never flips."""
    directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:2]
    largest = directions[[0, 1], np.abs(directions).argmax(axis=1)]
    return np.asarray(directions * np.sign(largest)[:, None])
