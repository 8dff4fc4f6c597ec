"""A simple plant, a driver for the window stage, and the batch computation that it must equal."""

import numpy as np
from scipy.spatial.distance import jensenshannon

from bsimon.core.geometry import fit_geometry
from bsimon.core.panes import Panes
from bsimon.core.scaler import fit_scaler
from bsimon.core.span import Span
from bsimon.core.window import Windows


def plant(rows=2000, features=4, regimes=3, seed=0):
    """Values and labels of Gaussian regimes that differ in place, shape and share."""
    random = np.random.default_rng(seed)
    labels = np.repeat(random.choice(regimes, rows // 3 + 1, p=random.dirichlet([8] * regimes)), 3)[:rows]
    shapes = np.eye(features) + random.normal(0, 0.3 / features**0.5, (regimes, features, features))
    noise = np.einsum("ni,nij->nj", random.normal(size=(rows, features)), shapes[labels])
    return random.normal(0, 4, (regimes, features))[labels] + noise, labels


class Stage:
    """Panes and windows on a baseline. Missing readings are filled with the baseline's mean."""

    def __init__(self, values, labels, window, step, slots=1, standardise=True, **options):
        self.scaler = fit_scaler(values, standardise)
        points = self.scaler.standardise(values)
        self.geometry = fit_geometry(
            np.nan_to_num(points), labels, labels.max() + 1, self.scaler, points=points, **options
        )
        self.panes = Panes(*(span if isinstance(span, Span) else Span(span) for span in (window, step)))
        self.windows = Windows(self.geometry, self.panes)
        self.panes.reserve(slots)
        self.windows.reserve(slots)

    def push(self, values, labels, times=None, slots=0):
        """A line for each window that closes: slot, row, bsi, bsi_radius, dbi."""
        points = self.scaler.standardise(values)
        filled = np.nan_to_num(points) if np.isnan(points).any() else points
        pieces = self.panes.cut(np.zeros(len(values), np.int64) + slots, times)
        indices = self.windows.push(pieces, points, filled, labels)
        return np.column_stack([pieces.slot[pieces.closes], pieces.row[pieces.closes], *indices])


def batch_indices(values, labels, components=None):
    """bsi, bsi_radius and dbi by the textbook formulas. bsi_radius is NaN where it would need its floor."""
    groups = [values[labels == k] - values[0] for k in np.unique(labels[labels >= 0])]
    if not groups:
        return np.full(3, np.nan)
    size = components or values.shape[1]
    counts = np.array([len(group) for group in groups])
    centred = [group - group.mean(axis=0) for group in groups]
    volumes = np.array(
        [np.linalg.svd(rows, compute_uv=False)[:size].prod() if len(rows) > size else 0 for rows in centred]
    )
    bsi = 1 - jensenshannon(counts, volumes, 2) ** 2 if volumes.any() else np.nan
    radius = np.nan
    if volumes.all():
        radius = 1 - jensenshannon(counts, volumes ** (1 / size) / np.sqrt(counts - 1), 2) ** 2
    return np.array([bsi, radius, batch_dbi(groups)])


def batch_dbi(groups):
    if len(groups) < 2:
        return np.nan
    centres = np.array([group.mean(axis=0) for group in groups])
    spreads = np.array([np.sqrt(group.var(axis=0).sum()) for group in groups])
    distances = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag(np.full(len(groups), np.inf))
    return ((spreads[:, None] + spreads) / distances).max(axis=1).mean()


def assert_equal_to_batch(scored, values, labels, window, components=None, columns=(0, 1, 2)):
    """Each line of `scored` is within 1e-9 of its rows. `window` is a length, or gives a row's first row."""
    assert len(scored)
    for _, row, *indices in scored:
        rows = slice(window(int(row)) if callable(window) else max(int(row) - window, 0), int(row))
        expected = batch_indices(values[rows], labels[rows], components)
        compared = [column for column in columns if column != 1 or not np.isnan(expected[1])]
        np.testing.assert_allclose(
            np.array(indices)[compared], expected[compared], 1e-9, err_msg=f"row {row}"
        )
