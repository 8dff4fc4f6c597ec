"""Runs `score` and `balance` in the test's own process."""

import json

import polars as pl
import pytest

from bsimon.monitor.cli import main


class Measurer:
    def __init__(self, command, folder, capsys):
        self._command, self._path, self._capsys = command, folder / "table.csv", capsys

    def text(self, table, flags="", status=0):
        """The output, or the error. `table` is the file's text, or its columns by name."""
        self._path.write_text(table if isinstance(table, str) else pl.DataFrame(table).write_csv())
        returned = main([self._command, str(self._path), *flags.split()])
        captured = self._capsys.readouterr()
        assert returned == status, captured.err
        return captured.err if status else captured.out

    def __call__(self, table, flags=""):
        """The JSON, which must be strict. The same result must print as text too."""
        assert self.text(table, flags)
        return json.loads(self.text(table, f"{flags} --json"), parse_constant=pytest.fail)
