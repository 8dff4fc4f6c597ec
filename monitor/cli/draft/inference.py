"""The settings that a sample calls for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.config.scoring import FEWEST_BASELINE_ROWS
from bsimon.monitor.engine.learning import DEFAULT_ROWS, LEAST_ROWS
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.opening import BLOCK_BYTES
from bsimon.monitor.inference.features import choose_features
from bsimon.monitor.reading import Decoder
from bsimon.monitor.reading.files import Reading, read_head
from bsimon.monitor.reading.suggestions import suggest_key, suggest_state

_ROWS_COMPARED = 100
_STRAY_SHARE = 0.1
"""A stream this much shorter than the median one does not shorten the baseline of all."""


@dataclass(frozen=True)
class Draft:
    path: Path | None
    """Absolute, so that the config may be saved anywhere. None for a pipe."""
    followable: bool
    """Whether the daemon, reading the file as it grows, sees the same rows."""
    format: FormatConfig
    fields: FieldsConfig
    reasons: dict[str, str]
    """Why each field that the user did not give was set."""
    batch: Batch
    features: tuple[str, ...]
    notes: tuple[str, ...]
    baseline_rows: int


def infer(file: str, format: FormatConfig, fields: FieldsConfig) -> Draft:
    """Raises UserError if the sample cannot be read, or holds nothing to watch."""
    head = read_head(file, format, fields)
    reading = head.read(fields)
    reasons: dict[str, str] = {}

    def choose(key: str, value: str | None, reason: str) -> None:
        nonlocal fields
        if value and value != NO_COLUMN and key not in fields.model_fields_set:
            fields, reasons[key] = fields.model_copy(update={key: value}), reason

    if not reading.roles.key and (key := suggest_key(head, fields, reading)):
        choose("key", key[0], f"One stream for each value: {key[1]}.")
        reading = head.read(fields)
    if not reading.roles.state and (state := suggest_state(head, fields, reading)):
        choose("state", state, "Taken as regime labels. Remove this line to learn regimes instead.")
        reading = head.read(fields)
    choose("time", ",".join(reading.roles.time), "Inferred.")
    choose("date_order", reading.date_order, "As the sample's dates are written.")
    choose("tag", reading.roles.tag, "Names the sensor of each record.")
    choose("value", reading.roles.value, "Holds its reading.")

    reading = head.read(fields)
    batch = reading.batch
    features, notes = choose_features(batch.features, batch.values, batch.keys, fields)
    if not features and not batch.states:
        raise UserError(" ".join([f"{file}: there are no readings to watch.", *notes]))
    path = Path(file).absolute() if file != "-" and Path(file).is_file() else None
    followable = path is not None and _reads_alike_live(path, format, fields, reading)
    notes = (*batch.notes, *notes)
    return Draft(path, followable, format, fields, reasons, batch, features, notes, _baseline_rows(batch))


def _reads_alike_live(path: Path, format: FormatConfig, fields: FieldsConfig, reading: Reading) -> bool:
    """Not so if the file is packed, binary, turned on its side or out of order."""
    if format.type in ("parquet", "npy"):
        return False
    decoder, whole = Decoder(format, fields), reading.batch
    try:
        with path.open("rb") as file:
            live = Batch.join([decoder.feed(file.read(BLOCK_BYTES)), decoder.finish()])
    except UserError:
        return False
    if not len(live) or not set(live.features) <= set(whole.features):
        return False
    rows = min(len(live), len(whole), _ROWS_COMPARED)
    expected = whole.values[:rows, [whole.features.index(name) for name in live.features]]
    return np.array_equal(live.values[:rows], expected, equal_nan=True)


def _baseline_rows(batch: Batch) -> int:
    """A third of the shortest stream, as `replay` would take."""
    lengths = np.bincount(batch.keys.codes) if batch.keys else np.array([len(batch)])
    shortest = int(lengths[lengths >= _STRAY_SHARE * np.median(lengths)].min())
    return max(min(shortest // 3, DEFAULT_ROWS), min(shortest, LEAST_ROWS), FEWEST_BASELINE_ROWS)
