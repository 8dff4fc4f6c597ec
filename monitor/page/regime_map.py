"""The regime map, as the page draws it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.regime_map import RegimeMap, project

MOST_POINTS = 400


def regime_map(detail: StreamDetail, blamed: Sequence[str] = ()) -> dict[str, Any]:
    """Of a stream's latest rows."""
    samples = detail.baseline, detail.recent
    return describe_map(project(detail.features, detail.scaler, *samples, blamed, MOST_POINTS))


def describe_map(map: RegimeMap) -> dict[str, Any]:
    """Each axis has a value for each sampled row. `rows` are how many each sample spans."""
    components = [f"Component {number + 1}" for number in range(len(map.centre) - len(map.sensors))]
    baseline, now = (each.points.T.astype(np.float64).round(2).tolist() for each in (map.baseline, map.now))
    axes = [
        {
            "name": name,
            "sensor": at >= len(components),
            "centre": float(map.centre[at]),
            "spread": float(map.spread[at]),
            "baseline": baseline[at],
            "now": now[at],
        }
        for at, name in enumerate((*components, *map.sensors))
    ]
    reach = [int(np.ptp(each.rows)) + 1 if len(each.rows) else 0 for each in (map.baseline, map.now)]
    labels = {"baseline": map.baseline.labels.tolist(), "now": map.now.labels.tolist()}
    return {"axes": axes, "rows": reach, **labels}
