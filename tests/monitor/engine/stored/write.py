"""Writes a baseline and a saved engine in today's formats, for later releases to open.

Run `python -m tests.monitor.engine.stored.write` when a format gets a new number. Older files stay.
"""

import lzma
from pathlib import Path

import numpy as np

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.saving import FRAME
from bsimon.monitor.engine.shared import learn_shared
from bsimon.monitor.state.baseline_file import BASELINE_FILE
from tests.support.engines import batch

FOLDER = Path(__file__).parent
FEATURES = ("flow", "pressure")
SETTINGS = {"window": {"size": 60, "step": 20}, "baseline": {"size": 300}, "regimes": {"count": 2}}


def pump(key, rows, seed, shift=0.0):
    """Two regimes, in turns of ten rows."""
    noise = np.random.default_rng(seed).normal(size=(rows, 2)).round(1)
    values = noise + 20 * (np.arange(rows)[:, None] // 10 % 2) + [0, shift]
    return batch(values, keys=[key] * rows, features=FEATURES)


def write():
    config = ScoringConfig.model_validate(SETTINGS)
    learned = learn_shared([[pump("healthy", 300, seed=0)]], config)
    target = Engine(config, details=True)
    ended = pump("sick", 30, seed=4, shift=-7), pump("sick", 370, seed=5)
    for rows in (
        pump("sick", 400, seed=1),
        *ended,
        pump("sick", 100, seed=2, shift=7),
        pump("young", 100, seed=3),
    ):
        target.ingest(rows, 0.0)
    for name, data in (
        (f"baseline-{BASELINE_FILE.version}.xz", BASELINE_FILE.encode(learned.baseline)),
        (f"state-{FRAME.version}.xz", b"".join(target.save().data)),
    ):
        if not (FOLDER / name).exists():
            (FOLDER / name).write_bytes(lzma.compress(data))


if __name__ == "__main__":
    write()
