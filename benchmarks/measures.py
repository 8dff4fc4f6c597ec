"""ECP's error rates and speed, and `bsimon score` on a large table.

python -m benchmarks.measures [--trials N] [--rows N] [errors] [speed] [score]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.cluster import KMeans
from sklearn.metrics import davies_bouldin_score

from benchmarks.report import chosen, percent, print_hardware, print_table
from bsimon.core.assessment import assess
from bsimon.core.ecp import THOROUGH, ecp, stream_ecp
from bsimon.core.gpe import gpe
from bsimon.core.regimes.learn import learn_regimes
from bsimon.core.scaler import fit_scaler

ROWS, FEATURES, LEVEL = 600, 4, 0.05


def noise(random, memory=0.0):
    """Rows of unit variance, each correlated with the one before by `memory`."""
    shocks = random.normal(size=(ROWS + 200, FEATURES)) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=0)[200:]


def scattered(random, count=3):
    return random.integers(count, size=ROWS)


def in_runs(random, count=3):
    """Each label stays for 30 rows on average."""
    return np.cumsum((random.random(ROWS) < 1 / 30) * random.integers(1, count, ROWS)) % count


def apart(values, labels):
    """Each regime's centre 3 standard deviations from each other's."""
    return values + 3 / np.sqrt(2) * np.eye(FEATURES)[labels], labels


def by_kmeans(values):
    return values, KMeans(3, n_init=3, random_state=0).fit_predict(values)


# Each gives rows, and their labels or the method and count by which bsimon is to find them.
WITHOUT_CLUSTERS = {
    "Random labels": lambda random: (noise(random), scattered(random)),
    "Random labels, sorted": lambda random: (noise(random), np.sort(scattered(random))),
    "Autocorrelation 0.9, labels in runs": lambda random: (noise(random, 0.9), in_runs(random)),
    "Autocorrelation 0.2, labels in runs": lambda random: (noise(random, 0.2), in_runs(random)),
    "Autocorrelation 0.9, labels on a cycle": lambda random: (noise(random, 0.9), np.arange(ROWS) // 10 % 3),
    "Noise, `--method kmeans`": lambda random: (noise(random), ("kmeans", 3)),
    "Noise, labels from scikit-learn's k-means": lambda random: by_kmeans(noise(random)),
    "Autocorrelation 0.9, `--method kmeans`": lambda random: (noise(random, 0.9), ("kmeans", 3)),
}
WITH_CLUSTERS = {
    "Clusters, true labels": lambda random: apart(noise(random), scattered(random)),
    "Clusters, sorted by label": lambda random: apart(noise(random), np.sort(scattered(random))),
    "Clusters in runs, autocorrelation 0.9": lambda random: apart(noise(random, 0.9), in_runs(random)),
    "Clusters on a cycle, autocorrelation 0.9": lambda random: apart(
        noise(random, 0.9), np.arange(ROWS) // 10 % 3
    ),
    "Two clusters, `--method kmeans`": lambda random: (
        apart(noise(random), scattered(random, 2))[0],
        ("kmeans", 2),
    ),
    "Three clusters, `--method kmeans`": lambda random: (
        apart(noise(random), scattered(random))[0],
        ("kmeans", 3),
    ),
}


def default_ecp(values, labels):
    """What `bsimon score` reports when it is not told the null."""
    scaler, method = fit_scaler(values, standardise=False), None
    points = scaler.standardise(values)
    if isinstance(labels, tuple):
        method, count = labels
        labels = learn_regimes(points, scaler, None, count=count, method=method).assign(points)
    return assess(points, labels.astype(np.int64), scaler, method=method).ecp


def error_rates(trials):
    for name, draw in (WITHOUT_CLUSTERS | WITH_CLUSTERS).items():
        count = max(trials // 5, 1) if "means" in name else trials
        results = [default_ecp(*draw(np.random.default_rng([1, trial]))) for trial in range(count)]
        null, times = Counter(result.null for result in results).most_common(1)[0]
        rejected = np.mean([result.p_value <= LEVEL for result in results])
        yield name, f"{count:,}", f"{null}, {percent(times / count, 0)}", percent(rejected)


def cpu_seconds(function, *arguments):
    function(*arguments)
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def shuffle_with_scikit_learn(values, labels, random):
    return [davies_bouldin_score(values, random.permutation(labels)) for _ in range(THOROUGH.relabellings)]


def speeds():
    random = np.random.default_rng(0)
    for rows, features, regimes in ((150, 4, 3), (2_000, 8, 4), (20_000, 16, 6)):
        values, labels = random.normal(size=(rows, features)), random.integers(regimes, size=rows)
        ours = cpu_seconds(ecp, values, labels, "shuffle")
        theirs = cpu_seconds(shuffle_with_scikit_learn, values, labels, random)
        yield f"{rows:,}", features, regimes, f"{ours:.4f} s", f"{theirs:.2f} s", f"{theirs / ours:.0f}x"


def stream_costs():
    values, labels = apart(noise(random := np.random.default_rng(0), 0.9), in_runs(random))
    for name, work in {
        "ECP, given states": lambda: stream_ecp(values[:500], labels[:500], learned=False),
        "ECP, learned regimes": lambda: stream_ecp(values[:500], labels[:500], learned=True),
        "GPE": lambda: gpe(values[:500]),
    }.items():
        yield name, f"{1e3 * cpu_seconds(work):.1f} ms"


def large_table(rows):
    random = np.random.default_rng(0)
    labels = random.integers(6, size=rows)
    values = random.normal(size=(rows, 16)) + 3 * random.normal(size=(6, 16))[labels]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        pl.DataFrame(values).with_columns(state=labels).write_csv(path, float_precision=6)
        for flags in ("--state state", "--ignore state", "--ignore state --method kmeans --regimes 6"):
            command = [sys.executable, "-m", "bsimon", "score", path, "--json", *flags.split()]
            start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            wall = time.perf_counter() - start
            yield f"`{flags}`", f"{result['rows']:,}", len(result["regimes"]), f"{wall:.1f} s", f"{cpu:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="errors, speed or score. Default: all.")
    parser.add_argument("--trials", type=int, default=1000, help="A fifth as many where rows are clustered.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    parts = chosen(("errors", "speed", "score"), options.parts)
    if "errors" in parts:
        print_table(["Table", "Trials", "Usual null", "Rejected at 5 %"], error_rates(options.trials))
    if "speed" in parts:
        print_table(["Rows", "Features", "Regimes", "bsimon", "scikit-learn", "Ratio"], speeds())
        print_table(["A stream's sample of 500 rows", "CPU time"], stream_costs())
    if "score" in parts:
        print_table(["Flags", "Rows", "Regimes", "Wall time", "CPU time"], large_table(options.rows))
    print_hardware()


if __name__ == "__main__":
    main()
