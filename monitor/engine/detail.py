"""One stream in depth, for the measures that need rows and for pages and reports."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.recent import Excerpt
from bsimon.core.scaler import Scaler
from bsimon.core.span import Span
from bsimon.monitor.engine.exhibit import RegimeBalance
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.history import PastWindows
from bsimon.monitor.engine.output import INDICES


@dataclass(frozen=True)
class StreamDetail(RegimeBalance):
    """Nothing changes it, so other threads may read it. Its shares are those of the last window."""

    key: str
    features: tuple[str, ...]
    shared: bool
    """Whether the baseline is the fleet's."""
    window: Span
    step: Span
    scaler: Scaler
    """A reading is `centre + spread * point`."""
    recent: Excerpt
    """An even sample of the last window's rows, or of the last 256 if it is shorter."""
    baseline: Excerpt
    """An even sample of the baseline's healthy rows."""
    history: PastWindows
    """The last windows, and ever fewer of older ones: those with the worst drift."""
    bands: Mapping[str, tuple[float, float]]
    sensitivity: Floats
    """For each feature, the least lasting shift that is drift now, in its unit. Infinite for context."""
    relearning: Mapping[str, float]
    """The features that are finding their level and scale, and how far each is, from 0 to 1."""
    notes: tuple[str, ...]
    """On the baseline; the first describes it."""


def take_detail(fleet: Fleet, key: str) -> StreamDetail | None:
    if fleet.recorder is None:
        raise RuntimeError("this engine keeps no details")
    stream = fleet.streams.find(key)
    if stream is None or (found := next(fleet.baselines.watches(np.array([stream])), None)) is None:
        return None
    watch, _, slots = found
    fitted, model = watch.fitted, watch.model
    assert fitted.portrait is not None
    assert watch.scorer.recent is not None

    _, p, q = watch.shares(slots)
    bands = watch.scorer.watch.bands(slots)[0]
    return StreamDetail(
        key=key,
        features=fitted.features,
        **vars(RegimeBalance.of(fitted, watch.regime_names(), p, q)),
        shared=watch is fleet.baselines.shared,
        window=model.window,
        step=model.step,
        scaler=model.scaler,
        recent=watch.scorer.recent.excerpt(slots.item()),
        baseline=fitted.portrait.excerpt,
        history=fleet.recorder.history.of(stream),
        bands={name: (low, high) for name, (low, high) in zip(INDICES, bands.tolist(), strict=True)},
        sensitivity=watch.scorer.watch.sensitivity(slots.item())
        * watch.scorer.calibration.scales(slots.item()),
        relearning={
            fitted.features[at]: share
            for at, share in watch.scorer.calibration.progress(slots.item()).items()
        },
        notes=(fitted.describe(), *fitted.notes),
    )
