"""Reading a table of healthy rows with the settings that were meant for the input."""

from collections.abc import Iterator
from pathlib import Path

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.formats.names import find_all
from bsimon.monitor.formats.report import Report
from bsimon.monitor.reading import read_file
from bsimon.monitor.reading.files import tables_of
from bsimon.monitor.reading.text import TextReader


def read_healthy(path: Path, format: FormatConfig, fields: FieldsConfig) -> Iterator[Batch]:
    """As `read_file`, but the table may lack the key, the time and any ignored column."""
    if path.is_file() and (fields.key or fields.time or fields.ignore):  # A pipe cannot be read twice.
        fields = _narrowed(path, format, fields)
    return read_file(path, format, fields)


def _narrowed(path: Path, format: FormatConfig, fields: FieldsConfig) -> FieldsConfig:
    table = next(tables_of(path, TextReader(format, fields, Report())), None)
    if table is None:
        return fields

    def lacking(*names: str) -> list[str]:
        return find_all(names, table.columns, table.complete)[1]

    changes: dict[str, object] = {}
    if fields.key and fields.key != NO_COLUMN and lacking(*fields.key.split(",")):
        changes["key"] = None
    if fields.time and fields.time != NO_COLUMN and lacking(*fields.time.split(",")):
        changes["time"] = None
    if table.complete:
        changes["ignore"] = tuple(find_all(fields.ignore, table.columns, by_position=True)[0])
    return fields.model_copy(update=changes)
