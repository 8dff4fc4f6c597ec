import click
import pytest
from click.testing import CliRunner

from bsimon.monitor.cli import main
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.options.input import input_options, overlay_input


@click.command()
@input_options
def command(**options):
    return overlay_input(options, FormatConfig(decimal=","), FieldsConfig(key="pump", time="ts"))


def run(*arguments):
    return CliRunner().invoke(command, arguments, standalone_mode=False, catch_exceptions=False).return_value


def test_flags_override_the_config_and_leave_the_rest():
    format, fields = run("--time", "at", "--ignore", "a,b", "--ignore", "c", "--separator", "tab")
    assert format == FormatConfig(decimal=",", separator="\t")
    assert fields == FieldsConfig(key="pump", time="at", ignore=("a", "b", "c"))


def test_every_setting_has_a_flag():
    assert len(command.params) == len(FormatConfig.model_fields) + len(FieldsConfig.model_fields)


def test_a_bad_value_names_its_flag():
    with pytest.raises(UserError, match="--timezone: 'Mars' is not a time zone"):
        run("--timezone", "Mars")


@pytest.mark.parametrize("name", ["replay", "learn", "init", "score", "balance"])
def test_the_help_lists_the_input_flags_apart(name, capsys):
    assert main([name, "--help"]) == 0
    own, _, reading = capsys.readouterr().out.partition("How to read the input")
    assert ("--help" in own, "--separator" in own, "--separator" in reading) == (True, False, True)
