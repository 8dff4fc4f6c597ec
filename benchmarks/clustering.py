"""How well each regime method recovers known clusters, and how long it takes.

python -m benchmarks.clustering [--seeds 20]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.report import print_hardware, print_table
from bsimon.core.arrays import Floats, Ints
from bsimon.core.regimes.learn import learn_regimes
from bsimon.core.regimes.methods import METHODS
from bsimon.core.scaler import fit_scaler
from bsimon.core.simulation import Plant

Labelled = tuple[Floats, Ints]
ROWS = 400
LONG_ROWS = 100_000


def _subsample(load: Callable[..., Any], seed: int, rows: int | None = None) -> Labelled:
    values, truth = load(return_X_y=True)
    chosen = np.random.default_rng(seed).permutation(len(values))[: rows or int(0.9 * len(values))]
    return values[chosen], truth[chosen]


def _unequal(seed: int) -> Labelled:
    truth = (np.arange(ROWS) < ROWS // 20).astype(int)
    noise = np.random.default_rng(seed).standard_normal((ROWS, 4))
    return np.where(truth[:, None], 2.5 + 2 * noise, 0.5 * noise), truth


def _anisotropic(seed: int) -> Labelled:
    values, truth = datasets.make_blobs(ROWS, centers=3, random_state=seed)
    return values @ np.array([[0.6, -0.6], [-0.4, 0.8]]), truth


SETS: dict[str, Callable[[int], Labelled]] = {
    "iris": partial(_subsample, datasets.load_iris),
    "wine": partial(_subsample, datasets.load_wine),
    "cancer": partial(_subsample, datasets.load_breast_cancer),
    "digits": partial(_subsample, datasets.load_digits, rows=500),
    "unequal": _unequal,
    "anisotropic": _anisotropic,
    "moons": lambda seed: datasets.make_moons(ROWS, noise=0.07, random_state=seed),
}


def find_labels(values: Floats, method: str, count: int | None) -> Ints:
    scaler = fit_scaler(values)
    points = scaler.standardise(values)
    return learn_regimes(points, scaler, None, count=count, method=method).assign(points)


def agreement(name: str, method: str, seed: int, outliers: float) -> float:
    """The adjusted Rand index at the true count. The share of `outliers` is added, and not scored."""
    values, truth = SETS[name](seed)
    shape = round(outliers * len(values)), values.shape[1]
    values = np.vstack([scale(values), np.random.default_rng([seed, 1]).normal(0, 5, shape)])
    return float(adjusted_rand_score(truth, find_labels(values, method, len(set(truth)))[: len(truth)]))


def _quality(method: str, outliers: float, seeds: int) -> list[str]:
    means = [np.mean([agreement(name, method, seed, outliers) for seed in range(seeds)]) for name in SETS]
    return [method, f"{outliers:.0%}", *(f"{mean:.2f}" for mean in means), f"{np.mean(means):.3f}"]


def _speed(method: str) -> list[str]:
    values, truth = Plant(seed=1, features=16, regimes=6).run(LONG_ROWS)
    find_labels(values[:1_000], method, None)  # Imports and compiles.
    start = time.process_time()
    labels = find_labels(values, method, None)
    return [method, f"{time.process_time() - start:.2f}", f"{adjusted_rand_score(truth, labels):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["entropy", "mixture", "kmeans"])
    options = parser.parse_args()
    print_hardware()
    print_table(
        ["Adjusted Rand index", "outliers", *SETS, "mean"],
        (_quality(method, share, options.seeds) for method in options.methods for share in (0, 0.02)),
    )
    print_table([f"{LONG_ROWS:,} rows", "CPU seconds", "adjusted Rand index"], map(_speed, options.methods))


if __name__ == "__main__":
    main()
