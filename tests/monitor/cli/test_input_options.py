import click
import pytest
from click.testing import CliRunner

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
