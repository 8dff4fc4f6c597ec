"""Making and feeding an engine as `bsimon replay` does, without files to decode."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from core.arrays import Floats
from monitor.batch import Batch, Labels
from monitor.config.scoring import ScoringConfig
from monitor.engine.engine import Engine
from monitor.engine.shared import learn_shared
from monitor.state.baseline_file import BASELINE_FILE, NamedBaseline


def batch(values: Floats, keys: Labels | None = None) -> Batch:
    return Batch(tuple(f"sensor_{column}" for column in range(values.shape[1])), values, keys=keys)


def learn(healthy: Batch) -> NamedBaseline:
    """What `bsimon learn` stores, with default settings."""
    return learn_shared([[healthy]], ScoringConfig()).baseline


def engine_on(baseline: NamedBaseline, **sections: Any) -> Engine:
    """An engine whose streams share `baseline`. `sections` are those of a monitor's config."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "baseline")
        BASELINE_FILE.save(baseline, path)
        return Engine(ScoringConfig.model_validate({"baseline": {"file": str(path)}, **sections}))
