"""Feeding an engine in tests."""

import numpy as np

from bsimon.core.simulation import Plant
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import WindowScores

SECOND = 10**9
START = 1_700_000_040 * SECOND
NAMES = ("flow", "pressure", "current", "vibration")


def engine(blobs=None, details=False, **sections):
    defaults = {"window": {"size": 200, "step": 50}, "baseline": {"size": 600}}
    return Engine(ScoringConfig.model_validate(defaults | sections), blobs=blobs, details=details)


def readings(rows, **settings):
    return Plant(**{"seed": 1, "features": 4, "regimes": 2, "dwell": 10} | settings).run(rows).values


def seconds(rows):
    return START + SECOND * np.arange(rows)


def labels(texts):
    """A column of text, in which None is an empty cell."""
    codes = {text: code for code, text in enumerate(dict.fromkeys(t for t in texts if t is not None))}
    return Labels(np.array([codes.get(text, -1) for text in texts], np.int64), tuple(codes))


def batch(values, times=None, keys=None, states=None, features=NAMES):
    return Batch(
        features,
        values,
        times,
        None if keys is None else labels(keys),
        None if states is None else labels(states),
    )


def feed(target, values, cuts=(), features=NAMES, **columns):
    """The outputs for the rows, cut into batches at `cuts`, and for their end."""
    outputs = []
    for start, stop in zip([0, *cuts], [*cuts, len(values)], strict=True):
        part = {name: column[start:stop] for name, column in columns.items()}
        outputs.append(target.ingest(batch(values[start:stop], features=features, **part), 0.0))
    return [*outputs, target.end_recording(0.0)]


def windows(outputs):
    """The columns of all windows, with keys in place of stream numbers."""
    columns = WindowScores.join([output.windows for output in outputs]).columns()
    keys = [output.windows.keys[stream] for output in outputs for stream in output.windows.stream]
    assert keys, f"no window closed: {notes(outputs)}"
    return columns | {"stream": np.array(keys)}


def alerts(outputs):
    return [alert for output in outputs for alert in output.alerts]


def notes(outputs):
    return "\n".join(note for output in outputs for note in output.notes)


def write_table(path, values, features=NAMES, **columns):
    cells = [[repr(float(value)) for value in row] for row in values]
    lines = [[*(str(column[row]) for column in columns.values()), *cells[row]] for row in range(len(values))]
    path.write_text("".join(",".join(line) + "\n" for line in [[*columns, *features], *lines]))
    return path
