"""The flags for formats and fields, shared by every command that reads a file."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from bsimon.monitor.config.base import Section
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError

Command = TypeVar("Command", bound=Callable[..., Any])
Settings = TypeVar("Settings", bound=Section)

# flag: (section, key, placeholder)
_FLAGS: dict[str, tuple[type[Section], str, str]] = {
    "--time": (FieldsConfig, "time", "COL"),
    "--key": (FieldsConfig, "key", "COL"),
    "--state": (FieldsConfig, "state", "COL"),
    "--features": (FieldsConfig, "features", "A,B"),
    "--ignore": (FieldsConfig, "ignore", "A,B"),
    "--context": (FieldsConfig, "context", "A,B"),
    "--timezone": (FieldsConfig, "timezone", "ZONE"),
    "--time-format": (FieldsConfig, "time_format", "PATTERN"),
    "--date-order": (FieldsConfig, "date_order", "dmy|mdy|ymd"),
    "--time-unit": (FieldsConfig, "time_unit", "s|ms|us|ns|min|h|d|ticks|filetime"),
    "--tag": (FieldsConfig, "tag", "COL"),
    "--value": (FieldsConfig, "value", "COL"),
    "--quality": (FieldsConfig, "quality", "COL"),
    "--missing": (FieldsConfig, "missing", "N,N"),
    "--units": (FieldsConfig, "units", "COL=UNIT"),
    "--angles": (FieldsConfig, "angles", "COL=deg|rad"),
    "--grid": (FieldsConfig, "grid", "SECONDS"),
    "--hold": (FieldsConfig, "hold", "SECONDS"),
    "--format": (FormatConfig, "type", "csv|json|influx|parquet|npy|xlsx"),
    "--separator": (FormatConfig, "separator", "MARK"),
    "--header": (FormatConfig, "header", "yes|no"),
    "--skip": (FormatConfig, "skip", "LINES"),
    "--records": (FormatConfig, "records", "PATH"),
    "--decimal": (FormatConfig, "decimal", ".|,"),
    "--encoding": (FormatConfig, "encoding", "NAME"),
}
_LISTS = ("features", "ignore", "context", "missing", "units", "angles")


def input_options(command: Command, applies: Callable[[str], bool] = lambda _: True) -> Command:
    """Add the flags to a command. It takes them as `**options`, and hands those to `overlay_input`."""
    for flag, (section, key, placeholder) in reversed(_FLAGS.items()):
        description = section.model_fields[key].description
        option = click.option(
            flag, _parameter(flag), metavar=placeholder, multiple=key in _LISTS, help=description
        )
        command = option(command) if applies(flag) else command
    return command


def overlay_input(
    options: Mapping[str, Any], format: FormatConfig | None = None, fields: FieldsConfig | None = None
) -> tuple[FormatConfig, FieldsConfig]:
    """The settings, with the flags that were given on top. Other entries of `options` are passed over."""
    return _overlay(format or FormatConfig(), options), _overlay(fields or FieldsConfig(), options)


def is_input_option(option: click.Parameter) -> bool:
    return option.name in map(_parameter, _FLAGS)


def _parameter(flag: str) -> str:
    return "input_" + flag.removeprefix("--").replace("-", "_")


def _overlay(settings: Settings, options: Mapping[str, Any]) -> Settings:
    for flag, (section, key, _) in _FLAGS.items():
        given = options.get(_parameter(flag))
        if section is not type(settings) or given is None or given == ():
            continue
        change = {key: ",".join(given) if key in _LISTS else given}
        try:
            settings = settings.model_validate(settings.model_dump(exclude_unset=True) | change)
        except ValidationError as error:
            raise UserError(f"{flag}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return settings
