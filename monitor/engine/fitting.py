"""From a baseline and settings to all that is needed to watch streams. That is a cache: the rows count."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.baseline import Baseline, label
from bsimon.core.drift.watch import sensitivity
from bsimon.core.model import Model, fit_model
from bsimon.core.panes import Panes
from bsimon.core.recent import LARGEST, Excerpt
from bsimon.core.settings import Settings
from bsimon.core.span import Span
from bsimon.core.window import Windows
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine import precompiling
from bsimon.monitor.engine.sentences import count, describe_sensitivity, listing
from bsimon.monitor.engine.volumes import VOLUMES_NEED_STATES
from bsimon.monitor.formats.names import find_all, no_such_column
from bsimon.monitor.state.archive import Archive, fingerprint
from bsimon.monitor.state.baseline_file import NamedBaseline, learn_again
from bsimon.monitor.state.packer import layout_of

MODEL_VERSION = 5
"""Raise it when the same rows give another model, or other alerts. Stored models are then fitted anew. The
golden test in `tests/monitor/engine/test_golden.py` tells when."""
EVIDENCE_VERSION = 3
"""Raise it too when the arrays of a stream's experience change in meaning. `core/drift/upgrade.py` must then
carry them over."""
WINDOW_VERSION = 1
"""Raise it when the arrays of a stream's window change in meaning but not in layout."""
_PORTRAIT_ROWS = 1_024


@dataclass(frozen=True)
class Portrait:
    """What a baseline looks like."""

    excerpt: Excerpt
    p: Floats
    """(K,) over all its healthy rows."""
    q: Floats

    def within(self, room: int) -> "Portrait":
        """With few enough rows for so many bytes."""
        stride = -(-sum(column.nbytes for column in self.excerpt) // max(room, 1))
        if stride <= 1:
            return self
        rows, points, labels = self.excerpt
        return replace(
            self, excerpt=Excerpt(rows[::stride].copy(), points[::stride].copy(), labels[::stride].copy())
        )


@dataclass(frozen=True)
class Marks:
    """Fingerprints. A stream's stored state fits any model that has the same."""

    windows: str
    evidence: str
    sustain_is_timed: bool = False
    """Format 1 has it."""


@dataclass(frozen=True)
class Fitted:
    model: Model
    features: tuple[str, ...]
    states: tuple[str, ...]
    """The given labels, by code; empty if the regimes were learned."""
    rows: int
    """In the baseline."""
    notes: tuple[str, ...]
    marks: Marks
    portrait: Portrait | None
    context: tuple[str, ...]

    def describe(self) -> str:
        regimes, features = self.model.regimes, self.features
        kind = "given state" if self.states else "regime" if regimes.separated else "cell"
        method = "" if self.states else f" ({regimes.method})"
        space = f" in {count(len(features), 'feature')} ({listing(features)})" if features else ""
        return (
            f"baseline of {count(self.rows, 'row')}: {count(regimes.count, kind)}{method}{space}; "
            f"window {describe_span(self.model.window)}, step {describe_span(self.model.step)}"
        )


FITTED_FILE = Archive("model", 1, Fitted)


def fit(named: NamedBaseline, notes: tuple[str, ...] = (), portray: bool = False) -> Fitted:
    """Raises ValueError, with a message fit for a user, if the settings do not suit the baseline."""
    settings, states, volumes = named.settings, named.states, named.volumes
    if volumes is not None:
        if not states:
            raise ValueError(VOLUMES_NEED_STATES)
        if lacking := [state for state in states if state not in volumes]:
            raise ValueError(f"the table of volumes lacks state {listing(lacking)}")
        states = tuple(dict.fromkeys((*states, *volumes)))
        settings = replace(settings, volumes=tuple(volumes[state] for state in states))
    precompiling.expect(len(named.features))
    model = fit_model(named.baseline, settings, [named.features.index(name) for name in named.context])
    space, detector = (
        fingerprint(named.features, states, model.scaler, model.regimes),
        model.incidents.detector,
    )
    marks = Marks(
        fingerprint(space, WINDOW_VERSION, model.window, model.step, model.geometry),
        fingerprint(space, EVIDENCE_VERSION, named.context, settings.lag, detector.layout, detector.scales),
    )
    least = sensitivity(model.incidents).tolist()
    shifts = {name: shift for name, shift in zip(named.features, least, strict=True) if shift < np.inf}
    notes = (*notes, *describe_sensitivity(shifts))
    portrait = _portray(named.baseline, model) if portray else None
    return Fitted(
        model, named.features, states, len(named.baseline.rows), notes, marks, portrait, named.context
    )


def recipe(*ingredients: object) -> str:
    """A stored `Fitted` is as good as a new one if this is the same for all that went into it."""
    return fingerprint(MODEL_VERSION, WINDOW_VERSION, _layout(), ingredients)


def find_context(fields: FieldsConfig, features: tuple[str, ...]) -> tuple[str, ...]:
    """Raises ValueError for a name that is no feature. In a fleet, each stream may have only some of them."""
    found, unknown = find_all(fields.context, features, by_position=False)
    if unknown and not fields.key:
        raise ValueError(f"--context (fields.context): {no_such_column(unknown[0], features)}")
    return tuple(dict.fromkeys(found))


def adapt(
    stored: NamedBaseline, settings: Settings, fields: FieldsConfig, volumes: Mapping[str, float] | None
) -> NamedBaseline:
    """Learn again from the stored rows, if other features or regimes are asked for. Raises ValueError."""
    wanted, unknown = find_all(fields.features or (), stored.features, by_position=False)
    context = (
        find_context(fields, stored.features) if "context" in fields.model_fields_set else stored.context
    )
    ignored, _ = find_all(fields.ignore, stored.features, by_position=False)
    # A position in the input says nothing of which feature is meant.
    unchosen = not wanted or any(name.isdigit() for name in unknown)
    features = tuple(
        name for name in stored.features if name not in ignored and (unchosen or name in (*wanted, *context))
    )
    baseline = stored.baseline
    if features != stored.features or any(
        getattr(settings, name) != getattr(stored.settings, name)
        for name in ("regimes", "method", "standardise")
    ):
        values = baseline.rows.values.take([stored.features.index(name) for name in features], axis=1)
        rows = replace(baseline.rows, values=values)
        baseline = learn_again(rows, baseline.streams, settings, len(stored.states))
    return NamedBaseline(
        baseline,
        features,
        stored.states,
        settings,
        volumes,
        tuple(name for name in context if name in features),
    )


@cache
def _layout() -> str:
    return fingerprint(layout_of(Fitted))


def shares_of(model: Model, points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """p and q of these rows, as one window."""
    if not len(labels):
        return np.zeros(0), np.zeros(0)
    panes = Panes(Span(len(labels)), Span(len(labels)))
    windows, slots = Windows(model.geometry, panes), np.zeros(len(labels), np.int64)
    panes.reserve(1)
    windows.reserve(1)
    windows.push(panes.cut(slots, None), points, model.regimes.fill(points, labels), labels)
    p, q = windows.shares(slots[:1])
    return p[0], q[0]


def _portray(baseline: Baseline, model: Model) -> Portrait:
    rows = baseline.healthy()
    points = model.scaler.standardise(rows.values)
    labels = label(model.regimes, points, rows.states)
    p, q = shares_of(model, points, labels)

    chosen = np.linspace(0, len(rows) - 1, min(len(rows), _PORTRAIT_ROWS)).astype(np.int64)
    shown = points[chosen, : rows.values.shape[1]].clip(-LARGEST, LARGEST).astype(np.float32)
    numbers = np.flatnonzero(baseline.kept)[chosen] + 1
    return Portrait(Excerpt(numbers, shown, labels[chosen].astype(np.int16)), p, q)
