"""How input is laid out, and what its columns mean. Whatever is left unset is inferred."""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bsimon.monitor.config.base import Section

FormatName = Literal["auto", "csv", "json", "influx", "parquet", "npy"]
DateOrder = Literal["auto", "dmy", "mdy", "ymd"]
TimeUnit = Literal["auto", "s", "ms", "us", "ns", "min", "h", "d"]
NO_COLUMN = "none"
"""Given for `time` or `tag`: do not look for such a column."""


def _column(value: Any) -> Any:
    # Columns without a header are called 1, 2, 3, which YAML reads as numbers.
    return str(value) if type(value) is int else value


def _columns(value: Any) -> Any:
    if isinstance(value, str):
        return [name for name in value.split(",") if name.strip()]
    return [value] if type(value) is int else value


def _separator(value: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(value.lower(), value)
    if len(character) != 1 or not character.isascii() or character.isalnum() or character in '"\r\n':
        raise ValueError("must be one punctuation mark, 'tab' or 'space'")
    return character


def _timezone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone; give one such as UTC or Europe/Berlin") from None
    return value


def _encoding(value: str) -> str:
    try:
        b"\0\0\0\0".decode(value)
    except (LookupError, ValueError):
        raise ValueError(f"{value!r} is not a text encoding; give one such as utf-8 or cp1252") from None
    return value


Column = Annotated[str, BeforeValidator(_column)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(_columns)]


class FormatConfig(Section):
    """How bytes become a table."""

    type: FormatName = Field(
        "auto", description="The format. `csv` is any delimited text; `json` is JSON Lines or an array."
    )
    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        None, description="What stands between columns: a punctuation mark, `tab` or `space`."
    )
    header: bool | None = Field(
        None, description="Whether a line names the columns. Without one they are called 1, 2, 3 and so on."
    )
    decimal: Literal["auto", ".", ","] = Field("auto", description="The decimal mark.")
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        None, description="The text encoding, such as cp1252. Default: UTF-8, or UTF-16 if so marked."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value


class FieldsConfig(Section):
    """What the columns mean."""

    time: Column | None = Field(
        None, description="The time column; `DATE,TIME` for two columns; `none` to count rows instead."
    )
    key: Column | None = Field(None, description="The column that tells streams apart.")
    state: Column | None = Field(None, description="The column of given regime labels.")
    features: Columns | None = Field(None, description="The readings to watch. Default: every other number.")
    ignore: Columns = Field((), description="Columns to leave out.")
    context: Columns = Field(
        (), description="Weather, load or set-points: they explain other readings, and are never a cause."
    )
    timezone: Annotated[str, AfterValidator(_timezone)] | None = Field(
        None, description="The zone of stamps that name none, such as Europe/Berlin. Default: UTC."
    )
    date_order: DateOrder = Field("auto", description="The order of day, month and year in dates.")
    time_unit: TimeUnit = Field(
        "auto", description="The unit of numeric times: ns, us, ms, s, min, h, or d for a spreadsheet's days."
    )
    tag: Column | None = Field(
        None, description="With one reading a record, the column that names the sensor; `none` if not so."
    )
    value: Column | None = Field(None, description="With one reading a record, the column that holds it.")
    grid: float | None = Field(
        None,
        ge=1e-9,
        le=1e8,
        description="Seconds between the rows into which single readings are joined. Default: their pace.",
    )
    hold: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="Seconds for which a single reading stands. Default: from how often its sensor reports.",
    )
