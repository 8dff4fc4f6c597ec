"""All that decoding must be told: where the records are, and what their columns mean."""

from dataclasses import dataclass
from typing import Literal

from bsimon.monitor.config.input import DateOrder

Decimal = Literal["auto", ".", ","]
"""What 1,234 and 1.234 mean; under `auto` both are fractions."""
Angles = tuple[tuple[str, float], ...]
"""Features that go round, each with its full turn."""


@dataclass(frozen=True)
class TextLayout:
    """Of delimited text."""

    separator: str
    names: tuple[str, ...]
    head: tuple[str, ...]
    """The header and the units under it, which come again where files were put end to end."""
    text: tuple[bool, ...]
    """For each column, whether it began with something other than numbers."""
    fewest: int
    usual: int
    """Cells that a row must have, and that most have. Tools leave off empty ends, or add junk."""
    comments: tuple[str, ...]
    decimal: Decimal = "auto"
    labels_only: bool = False
    interval: float | None = None
    """Seconds between rows, if a line above the header says so."""
    start: str | None = None
    angles: Angles = ()
    units: tuple[tuple[str, str], ...] = ()
    """Columns, each with what stands under its name."""


@dataclass(frozen=True)
class Schema:
    time: tuple[str, ...] = ()
    """The columns that, joined by spaces, make the stamp."""
    time_offsets: tuple[tuple[str, str], ...] = ()
    """Columns of numbers to add to it, such as the hour, each with its unit."""
    time_format: str | None = None
    """A strftime pattern, if only one is to be read."""
    time_unit: str | None = None
    """Of plain numbers. Without one, their size tells."""
    utc_offset: int | None = None
    """Seconds by which stamps without a zone are ahead of UTC."""
    date_order: DateOrder = "auto"
    tag: tuple[str, ...] = ()
    value: str | None = None
    """With a `tag`, or a source that names each reading: the table is long, with one reading a record.
    Its `features` are then the columns that may hold that reading."""
    state: str | None = None
    features: tuple[str, ...] = ()
    compared: str | None = None
    """The column to read as `COMPARED`."""
    quality: tuple[tuple[str, str], ...] = ()
    """Features, each with the column that says whether its reading is good."""
    units: tuple[tuple[str, str], ...] = ()
    """Features, each with the unit that cells such as `1.1 kW` are converted to."""
    missing: tuple[float, ...] = ()
    """Numbers that stand for no reading."""
    is_doubtful: bool = False
    """Whether the stamps fit another `time_format` as well, so that none can be read."""

    @property
    def time_columns(self) -> tuple[str, ...]:
        return (*self.time, *(name for name, _ in self.time_offsets))
