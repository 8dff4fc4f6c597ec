"""How input is laid out, and what its columns mean. Whatever is left unset is inferred."""

import math
import re
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PrivateAttr, model_validator

from bsimon.monitor.config.base import Section
from bsimon.monitor.formats.units import base_of

FormatName = Literal["auto", "csv", "json", "influx", "parquet", "npy", "xlsx", "sparkplug"]
DateOrder = Literal["auto", "dmy", "mdy", "ymd"]
TimeUnit = Literal["auto", "s", "ms", "us", "ns", "min", "h", "d", "ticks", "filetime"]
NO_COLUMN = "none"
"""Given for `time`, `key`, `tag`, `quality` or `records`: do not look for such a column."""


def _column(value: Any) -> Any:
    # Columns without a header are called 1, 2, 3, which YAML reads as numbers.
    return str(value) if type(value) is int else value


def _columns(value: Any) -> Any:
    if isinstance(value, str):
        return [name for name in value.split(",") if name.strip()]
    return [value] if type(value) is int else value


def _list(value: Any) -> Any:
    if isinstance(value, str):
        return [] if value == NO_COLUMN else value.split(",")
    return [value] if type(value) in (int, float) else value


def _mapping(value: Any) -> Any:
    if isinstance(value, str):
        if not all("=" in entry for entry in _list(value)):
            raise ValueError("must be NAME=VALUE, or several with commas between")
        value = dict(entry.rsplit("=", 1) for entry in _list(value))
    return value


def _turn(value: Any) -> Any:
    return {"deg": 360.0, "rad": math.tau}.get(value, value) if isinstance(value, str) else value


def _unit(value: str) -> str:
    if base_of(value) is None:
        raise ValueError(f"{value!r} is not a known unit; give one such as kW or ms")
    return value


def _pattern(value: str) -> str:
    if not re.fullmatch(r"[^%]*(?:%(?:[-_0]?[YymbBdejHIMSpaAFDTRs%]|[#:]?z|\.?[369]?f)[^%]*)+", value):
        raise ValueError(f"{value!r} is not a strftime pattern such as '%d.%m.%Y %H:%M:%S'")
    return value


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
Turn = Annotated[FiniteFloat, BeforeValidator(_turn), Field(ge=1e-9)]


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
    skip: int | None = Field(
        None, ge=0, description="Lines to pass over before the header, or the first row."
    )
    records: Column | None = Field(
        None,
        description="Where the records are: the dotted path of a JSON array, `none`, or a workbook's sheet.",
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

    _compared: str | None = PrivateAttr(None)

    time: Column | None = Field(
        None,
        description="The time column; `DATE,TIME` for a stamp in parts; `none` to count rows instead.",
    )
    key: Column | None = Field(
        None, description="The column that tells streams apart; `A,B` for several; `none` for one stream."
    )
    state: Column | None = Field(None, description="The column of given regime labels.")
    features: Columns | None = Field(None, description="The readings to watch. Default: every other number.")
    ignore: Columns = Field((), description="Columns to leave out.")
    context: Columns = Field(
        (), description="Weather, load or set-points: they explain other readings, and are never a cause."
    )
    timezone: Annotated[str, AfterValidator(_timezone)] | None = Field(
        None, description="The zone of stamps that name none, such as Europe/Berlin. Default: UTC."
    )
    time_format: Annotated[str, AfterValidator(_pattern)] | None = Field(
        None, description="The strftime pattern of the stamps, such as `%d.%m.%Y %H:%M:%S`."
    )
    date_order: DateOrder = Field("auto", description="The order of day, month and year in dates.")
    time_unit: TimeUnit = Field(
        "auto",
        description="The unit of numeric times; `d` is for a spreadsheet's day numbers, "
        "`ticks` for .NET's and `filetime` for Windows'.",
    )
    tag: Column | None = Field(
        None, description="With one reading a record, the column that names the sensor; `none` if not so."
    )
    value: Column | None = Field(None, description="With one reading a record, the column that holds it.")
    quality: Column | None = Field(
        None, description="The column that marks a record's readings as bad; `none` to take them all."
    )
    missing: Annotated[tuple[FiniteFloat, ...], BeforeValidator(_list)] | None = Field(
        None, description="Numbers that stand for no reading, or `none`. Default: -9999, -127 and the like."
    )
    units: (
        Annotated[dict[Column, Annotated[str, AfterValidator(_unit)]], BeforeValidator(_mapping)] | None
    ) = Field(None, description="For each feature, the unit that cells such as `1.1 kW` are converted to.")
    angles: Annotated[dict[Column, Turn], BeforeValidator(_mapping)] | None = Field(
        None, description="Features that go round, each with `deg`, `rad` or its full turn; or `none`."
    )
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

    @property
    def compared(self) -> str | None:
        """The column of the `running` condition, which is read even if it is no feature."""
        return self._compared

    def comparing(self, column: str) -> "FieldsConfig":
        fields = self.model_copy()
        fields._compared = column
        return fields
