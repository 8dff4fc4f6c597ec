"""The files of `--windows`, `--alerts` and `--report`."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import polars as pl

from bsimon.api.results import windows_frame
from bsimon.monitor.cli.history.paths import is_standard_output
from bsimon.monitor.engine.output import Alert, WindowScores
from bsimon.monitor.state.archive import replacing

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def open_output(name: str) -> AbstractContextManager[BinaryIO]:
    """A file appears only if the run succeeds, so a mistake never costs an earlier result."""
    return nullcontext(sys.stdout.buffer) if is_standard_output(name) else replacing(Path(name))


class WindowsTable:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._has_header = False
        self._keys: tuple[str, ...] = ()
        self._cells = pl.Series(dtype=pl.String)

    def write(self, windows: WindowScores) -> None:
        if not len(windows):
            return
        if windows.keys is not self._keys:
            self._keys, self._cells = windows.keys, _as_cells(windows.keys)
        table = windows_frame(windows, self._cells).cast({pl.Boolean: pl.Int8})
        text = table.write_csv(include_header=not self._has_header, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        self._file.write(text.encode())
        self._file.flush()
        self._has_header = True


def _as_cells(keys: tuple[str, ...]) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running a key as a formula."""
    key = pl.col("key")
    dangerous = key.str.contains(_FORMULA) & ~key.str.contains(_NUMBER)
    cell = pl.when(dangerous).then("'" + key).when(key != "").then(key)
    return pl.DataFrame({"key": keys}, {"key": pl.String}).select(cell).to_series()


def write_alerts(file: BinaryIO, alerts: Iterable[Alert]) -> None:
    file.write("".join(f"{alert.to_json()}\n" for alert in alerts).encode())
    file.flush()
