"""One stream in depth."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.exhibit import RegimeBalance
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.page.history import can_be_axis, describe_history, has_moved, short
from bsimon.monitor.page.regime_map import regime_map

MOST_INCIDENTS = 20


def stream_view(
    summary: dict[str, Any],
    detail: StreamDetail | None,
    incidents: Sequence[Incident],
    describe: Callable[[Incident], dict[str, Any]],
) -> dict[str, Any]:
    """`incidents` are the stream's, the most urgent first. One that is learning has no `detail`."""
    return {
        **summary,
        "incidents": list(map(describe, incidents[:MOST_INCIDENTS])),
        "older_incidents": len(incidents[MOST_INCIDENTS:]),
        "detail": _describe(detail, incidents) if detail else None,
    }


def describe_balance(balance: RegimeBalance) -> dict[str, Any]:
    shares = {name: short(getattr(balance, name)) for name in ("p", "q", "baseline_p", "baseline_q")}
    return {"regime_kind": balance.regime_kind, "regimes": balance.regimes, **shares}


def _describe(detail: StreamDetail, incidents: Sequence[Incident]) -> dict[str, Any]:
    times = detail.history.time
    return {
        "window": describe_span(detail.window),
        "step": describe_span(detail.step),
        "shared": detail.shared,
        "notes": detail.notes,
        "relearning": detail.relearning,
        "bands": {name: short(np.array(band)) for name, band in detail.bands.items()},
        "sensitivity": {
            "features": detail.features,
            "least": short(detail.sensitivity),
            "spread": short(detail.scaler.spread * detail.scaler.varies),
        },
        "history": describe_history(detail.history, incidents, can_be_axis(times) and has_moved(times)),
        **describe_balance(detail),
        "map": regime_map(detail, [name for each in incidents for name in each.blamed]),
    }
