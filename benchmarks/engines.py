"""Making and feeding an engine as `bsimon replay` does, without files to decode."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.model import fit_model
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Alert, WindowScores
from bsimon.monitor.engine.shared import learn_shared
from bsimon.monitor.state.baseline_file import BASELINE_FILE, NamedBaseline

_BATCH = 1 << 16


def batch(values: Floats, keys: Labels | None = None, times: Ints | None = None) -> Batch:
    return Batch(tuple(f"sensor_{column}" for column in range(values.shape[1])), values, times, keys)


def fleet(recordings: Sequence[Floats]) -> Batch:
    """The recordings end to end, each keyed by its number."""
    codes = np.repeat(np.arange(len(recordings)), [len(recording) for recording in recordings])
    return batch(np.concatenate(recordings), Labels(codes, tuple(map(str, range(len(recordings))))))


def learn(healthy: Batch) -> NamedBaseline:
    """What `bsimon learn` stores, with default settings."""
    return learn_shared([[healthy]], ScoringConfig()).baseline


def default_window(baseline: NamedBaseline) -> int:
    return fit_model(baseline.baseline, baseline.settings).window.length


def engine_on(baseline: NamedBaseline, **sections: Any) -> Engine:
    """An engine whose streams share `baseline`. `sections` are those of a monitor's config."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "baseline")
        BASELINE_FILE.save(baseline, path)
        return Engine(ScoringConfig.model_validate({"baseline": {"file": str(path)}, **sections}))


def replay(engine: Engine, rows: Batch) -> tuple[WindowScores, tuple[Alert, ...]]:
    first, last = engine.ingest(rows, 0.0), engine.end_recording(0.0)
    assert first.accepted + last.accepted == len(rows), (*first.rejections, *last.rejections)
    windows = WindowScores.join([first.windows, last.windows])
    assert len(windows), (*first.notes, *last.notes)
    return windows, (*first.alerts, *last.alerts)


def watch(engine: Engine, rows: Batch) -> tuple[WindowScores, list[dict[str, Any]]]:
    """The windows and the lines of `--alerts` that these rows bring about. More rows may follow."""
    outputs = [engine.ingest(rows[start : start + _BATCH], 0.0) for start in range(0, len(rows), _BATCH)]
    lines = [alert.to_dict() for output in outputs for alert in output.alerts]
    return WindowScores.join([output.windows for output in outputs]), lines


def standing(windows: WindowScores, stream: int, rows: int) -> Flags:
    """For each of a stream's rows, whether an alert stood when it had come in."""
    own = windows.stream == stream
    closed = np.searchsorted(windows.row[own], np.arange(1, rows + 1), side="right")
    return np.append(False, windows.alerting[own])[closed]
