"""The zone in which a recording's stamps are written, so that a report can give its times in the same."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from bsimon.monitor.formats.readings import RawReadings, stamp_column
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.stamps import DAY, offset_of
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.spellings import pattern_of

_PROBES = 64


def written_offsets(table: Table, schema: Schema | None, readings: RawReadings) -> Iterator[tuple[int, int]]:
    """A time, and by how many seconds the stamps are ahead of UTC from then on: at first, and at each change.

    Clocks change twice a year, so it looks at a cell a week, and closes in wherever two of them differ.
    """
    if not (schema and schema.time and len(readings)) or (times := readings.batch.times) is None:
        return
    column = stamp_column(table, schema)

    def offset_at(place: int) -> int | None:
        cell = column[int(readings.rows[place])]
        if isinstance(cell, datetime):
            return None if (ahead := cell.utcoffset()) is None else int(ahead.total_seconds())
        pattern = pattern_of(cell) if isinstance(cell, str) else None
        written = offset_of(pattern) if pattern else None
        return schema.utc_offset if written is None else written

    if (offset := offset_at(0)) is None:
        return
    yield int(times[0]), offset
    probes = min(2 + (int(times.max()) - int(times.min())) // (7 * DAY), _PROBES)
    for low, high in pairwise(at * (len(times) - 1) // (probes - 1) for at in range(probes)):
        if (later := offset_at(high)) not in (None, offset):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if offset_at(middle) == later else (middle, high)
            yield int(times[high]), (offset := later or 0)
