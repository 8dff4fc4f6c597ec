"""The plant on which speed and endurance are measured, and its indices by batch SVD."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import jensenshannon

from benchmarks.engines import batch, learn
from bsimon.core.arrays import Floats, Ints
from bsimon.core.simulation import Plant
from bsimon.monitor.state.baseline_file import NamedBaseline

PLANT = Plant(seed=1, features=16, regimes=6)
WINDOW = 5_000
STEP = 500
BATCH_ROWS = 100_000
_BASELINE_ROWS = 20_000


def learn_plant() -> NamedBaseline:
    """From another machine of the same make, so that no scored row is in the baseline."""
    named = learn(batch(replace(PLANT, machine=1).run(_BASELINE_ROWS).values))
    regimes = named.baseline.regimes
    assert regimes.separated, "the plant's regimes were not told apart"
    assert regimes.count == PLANT.regimes, f"found {regimes.count} regimes of {PLANT.regimes}"
    return named


def split(points: Floats, labels: Ints) -> list[Floats]:
    return [points[labels == regime] for regime in np.unique(labels)]


def batch_bsi(regimes: list[Floats]) -> tuple[float, float]:
    """`bsi` and `bsi_radius` of each regime's rows, (n, d)."""
    counts = np.array([len(rows) for rows in regimes])
    volumes = np.array([np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False).prod() for rows in regimes])
    radii = volumes ** (1 / regimes[0].shape[1]) / np.sqrt(counts - 1)
    return 1 - jensenshannon(counts, volumes, 2) ** 2, 1 - jensenshannon(counts, radii, 2) ** 2


def batch_dbi(regimes: list[Floats]) -> float:
    """With root mean square spreads, as the engine has it. scikit-learn takes the mean distance."""
    centres = np.array([rows.mean(axis=0) for rows in regimes])
    spreads = np.sqrt([rows.var(axis=0).sum() for rows in regimes])
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    np.fill_diagonal(distances, np.inf)
    return float(((spreads[:, None] + spreads) / distances).max(axis=1).mean())
