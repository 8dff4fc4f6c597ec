import sys

import pytest

from bsimon.monitor.cli import COMMANDS, main
from tests.support.programs import ROOT, run_bsimon

MINIMAL = str(ROOT / "configs/minimal.yaml")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"Usage: bsimon {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "No such command 'rnu'"),
        (["run"], "Missing argument 'CONFIG'"),
        (["run", MINIMAL, "--listen", "here"], "must be HOST:PORT"),
        (["run", "absent.yaml"], "cannot read absent.yaml"),
        (["check", str(ROOT)], "Is a directory"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(arguments, message, capsys):
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


@pytest.mark.parametrize(
    "arguments", [["--help"], ["check", MINIMAL], *([name, "--help"] for name in COMMANDS)]
)
def test_help_and_check_load_no_heavy_library(arguments):
    result = run_bsimon(*arguments, command=[sys.executable, "-X", "importtime", "-m", "bsimon"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "click" in imported
    assert not imported & {"aiohttp", "numba", "numpy", "polars", "scipy"}
