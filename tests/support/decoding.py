"""Reads small inputs, as a file and live, into a form that is easy to compare."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.reading import Decoder, read_file


def settings(**given):
    format = {name: given.pop(name) for name in list(given) if name in FormatConfig.model_fields}
    return FormatConfig(**format), FieldsConfig(**given)


def decoder(**given):
    return Decoder(*settings(**given))


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def read(data, **given):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_bytes(as_bytes(data))
        return Batch.join(list(read_file(path, *settings(**given))))


def feed(pieces, *, through_state=False, **given):
    """With `through_state`, each piece goes to a new decoder, restored from the one before."""
    live, batches = decoder(**given), []
    for piece in pieces:
        batches.append(live.feed(as_bytes(piece)))
        if through_state:
            state, live = json.loads(json.dumps(live.state())), decoder(**given)
            live.restore(state)
    return Batch.join([*batches, live.finish()])


def columns(batch):
    """The features that have any reading, with None for a missing one."""
    return {
        name: [None if np.isnan(value) else value for value in column.tolist()]
        for name, column in zip(batch.features, batch.values.T, strict=True)
        if not np.isnan(column).all()
    }


def labels(column):
    return column and [column.names[code] if code >= 0 else None for code in column.codes]


def times(batch):
    return None if batch.times is None else batch.times.tolist()


def instants(*stamps):
    return np.array(stamps, "M8[ns]").astype(np.int64).tolist()


def rejected(batch):
    counts = Counter()
    for rejection in batch.rejections:
        counts[rejection.reason] += rejection.count
    return dict(counts)


def content(batch):
    return (
        list(columns(batch).items()),
        times(batch),
        labels(batch.keys),
        labels(batch.states),
        rejected(batch),
    )


def streams(batch):
    """Each stream's times and readings."""
    batch = Batch.join([batch])
    names = batch.keys.names if batch.keys else ("",)
    parts = {
        name: batch[batch.keys.codes == code] if batch.keys else batch for code, name in enumerate(names)
    }
    return {name: (times(part), columns(part)) for name, part in parts.items()}


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv_lines(header, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [*([header] if header else []), *rows])
