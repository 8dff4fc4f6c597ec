"""The settings that a sample calls for."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.config.scoring import FEWEST_BASELINE_ROWS
from bsimon.monitor.engine.learning import DEFAULT_ROWS, LEAST_ROWS
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.readings import labels_of, stamp_column
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.features import choose_features
from bsimon.monitor.inference.kinds import some_cells
from bsimon.monitor.inference.series import label_columns
from bsimon.monitor.inference.spellings import pattern_of
from bsimon.monitor.inference.survey import NO_SEPARATOR
from bsimon.monitor.reading import Decoder
from bsimon.monitor.reading.files import naming, tables_of
from bsimon.monitor.reading.opening import BLOCK_BYTES
from bsimon.monitor.reading.recording import Recording
from bsimon.monitor.reading.text import TextReader

_TABLES = 4
_MOST_STATES = 64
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
    """Why each setting that the user did not give was set."""
    time_format: str | None
    """The pattern of the sample's stamps, if it is not among the settings."""
    batch: Batch
    features: tuple[str, ...]
    notes: tuple[str, ...]
    baseline_rows: int


def infer(file: str, format: FormatConfig, fields: FieldsConfig) -> Draft:
    """Raises UserError if the sample cannot be read, or holds nothing to watch."""
    reader = TextReader(format, fields, report := Report())
    with naming(file):
        tables = list(islice(tables_of(file, reader), _TABLES))
        recording = Recording(fields, report)
        batch = Batch.join(list(recording.batches(tables)))
        found, laid_out = _found_fields(recording, tables[0]), _found_format(reader, format)
        fields = fields.model_copy(update={key: value for key, (value, _) in found.items()})
        format = format.model_copy(update={key: value for key, (value, _) in laid_out.items()})
        if "state" in found:
            batch = Batch.join(list(Recording(fields, Report()).batches(tables)))
    features, notes = choose_features(batch.features, batch.values, batch.keys, fields)
    if not features and not batch.states:
        raise UserError(" ".join([f"{file}: there are no readings to watch.", *notes]))
    path = Path(file).absolute() if file != "-" and Path(file).is_file() else None
    followable = path is not None and _reads_alike_live(path, format, fields, batch)
    layout = reader.delimited.layout if followable and format.separator is None else None
    if layout and layout.separator != NO_SEPARATOR:
        format, laid_out["separator"] = (
            format.model_copy(update={"separator": layout.separator}),
            (None, "Inferred."),
        )
    reasons = {key: reason for key, (_, reason) in (found | laid_out).items()}
    schema = recording.driver.interpreter.schema
    stamps = (
        some_cells(stamp_column(tables[0], schema))
        if schema and schema.time and not (schema.time_format or schema.time_offsets)
        else []
    )
    pattern = (
        pattern_of(stamps[0], "dmy" if fields.date_order == "auto" else fields.date_order) if stamps else None
    )
    return Draft(
        path,
        followable,
        format,
        fields,
        reasons,
        pattern,
        batch,
        features,
        (*batch.notes, *notes),
        _baseline_rows(batch),
    )


def _found_fields(recording: Recording, table: Table) -> dict[str, tuple[Any, str]]:
    """Each setting that was inferred, with the reason."""
    driver, split = recording.driver, recording.split
    schema, dates, fields = driver.interpreter.schema, driver.interpreter.dates, driver.interpreter.fields
    assert schema
    taken = {
        *schema.time_columns,
        *driver.interpreter.key_columns(table),
        *fields.ignore,
        *(fields.features or ()),
    }
    states = (name for name in label_columns(table, taken) if hints.names_state(name) and not schema.value)
    state = next(
        (name for name in states if 1 < len(labels_of(table, [name], "").names) <= _MOST_STATES), None
    )
    is_tagged = "tag" in table.source
    qualities = {column for _, column in schema.quality if schema.value}
    found = {
        "time": (",".join(schema.time_columns), "Inferred."),
        "time_unit": (schema.time_unit, "By the column's name and size."),
        "date_order": (
            (order := dates.common or next(iter(dates.orders.values()), schema.date_order)) != "auto"
            and order,
            "As the sample's dates are written.",
        ),
        "key": (
            split and not table.labels and ",".join(split.columns),
            f"One stream for each value: {split and split.reason}.",
        ),
        "state": (state, "Taken as regime labels. Remove this line to learn regimes instead."),
        "tag": (",".join(schema.tag), "Names the sensor of each record."),
        "value": (not is_tagged and schema.value, "Holds its reading."),
        "quality": (len(qualities) == 1 and min(qualities), "Readings that it marks as bad are missing."),
        "missing": (driver.found.get("missing"), "Numbers that stand for no reading."),
        "units": (dict(schema.units), "Cells with another prefix are converted."),
        "angles": (dict(driver.angles), "Each with its full turn."),
    }
    return {
        key: entry
        for key, entry in found.items()
        if entry[0] and key not in recording.fields.model_fields_set
    }


def _found_format(reader: TextReader, given: FormatConfig) -> dict[str, tuple[Any, str]]:
    layout, paths = reader.delimited.layout, reader.nesting.paths
    found = {
        "records": (len(paths) == 1 and min(paths), "The array that holds the records."),
        "decimal": (layout and layout.decimal == "," and ",", "As the sample's numbers are written."),
    }
    return {key: entry for key, entry in found.items() if entry[0] and key not in given.model_fields_set}


def _reads_alike_live(path: Path, format: FormatConfig, fields: FieldsConfig, whole: Batch) -> bool:
    """Not so if the file is packed, binary, turned on its side or out of order."""
    decoder = Decoder(format, fields)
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
