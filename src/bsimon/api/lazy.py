"""A monitor for one record at a time."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

from bsimon.api.arguments import naming_arguments
from bsimon.api.live import Monitor
from bsimon.api.tables import to_frame
from bsimon.monitor.errors import UserError

Record: TypeAlias = Mapping[Hashable, Any]

_MOST_WAITING = 4_096
_MOST_KEYS = 1 << 17
"""Far more than there may be streams. Keys that are turned away must not fill the memory."""


class LazyMonitor(Monitor):
    """Records wait until a score depends on them, as many at once cost little more than one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._waiting: list[Record] = []
        self._no_readings: dict[Hashable, None] = {}
        """Every name so far, since a table that lacks a column is taken for a mistake."""
        self._columns: list[str] = []
        self._naming: tuple[str, ...] = ()
        """The columns of the last table, and those of them that tell its streams apart."""
        self._streams: dict[str, str] = {}
        """The decoder's answer for the cells in those, as it is slow to ask about one record."""
        self._rows_to_go: dict[str | None, int] = {}
        """For each stream, the fewest further records that could change its score."""
        self._drift: dict[str | None, float] = {}
        self._alerts: list[dict[str, Any]] = []
        self._rejected = Counter[str]()

    def add(self, record: Record) -> None:
        if self._rows_to_go and (stream := self._stream_of(record)) in self._rows_to_go:
            self._rows_to_go[stream] -= 1
        self._no_readings |= dict.fromkeys(record)
        self._waiting.append({**self._no_readings, **record})
        if len(self._waiting) >= _MOST_WAITING:
            self._catch_up()

    def drift(self, record: Record) -> float:
        """That of the last window of the record's stream, or 0."""
        if not self._rows_to_go or self._rows_to_go.get(stream := self._stream_of(record), 0) <= 0:
            self._catch_up()
            stream = self._stream_of(record)
            if stream is not None and self._decoder.is_settled:
                self._rows_to_go[stream] = self._engine.rows_to_window(stream)
        return self._drift.get(stream, 0.0)

    def alerts(self) -> list[dict[str, Any]]:
        self._catch_up()
        return self._alerts

    def rejected(self) -> dict[str, int]:
        self._catch_up()
        return dict(self._rejected)

    def _stream_of(self, record: Record) -> str | None:
        if not self._naming:
            return ""
        cells = {name: _cell(record, name) for name in self._naming}
        if (stream := self._streams.get(text := repr(cells))) is None:
            with naming_arguments():
                stream = self._decoder.stream_of(to_frame([dict.fromkeys(self._columns) | cells]))
            if len(self._streams) >= _MOST_KEYS:
                self._streams.clear()
            if stream is not None and self._decoder.is_settled:
                self._streams[text] = stream
        return stream

    def _catch_up(self) -> None:
        records, self._waiting = self._waiting, []
        if records:
            with naming_arguments():
                self._take(records)

    def _take(self, records: list[Record]) -> None:
        try:
            frame = to_frame(records)
        except UserError:
            if not (half := len(records) // 2):
                raise
            # A record that fits in no table must not take the others with it.
            try:
                self._take(records[:half])
            finally:
                self._take(records[half:])
            return
        results = self.update(frame)
        self._columns, self._naming = frame.columns, self._decoder.naming_columns(frame)
        self._alerts += results.alerts
        self._rejected.update(results.rejected)
        windows = zip(results.windows["stream"], results.windows["drift"], strict=True)
        self._drift |= {stream: drift or 0.0 for stream, drift in windows}


def _cell(record: Record, column: str) -> Any:
    """A column has its name as text, and with dots for what is nested."""
    if column in record:
        return record[column]
    for name, value in record.items():
        if str(name) == column:
            return value
        if isinstance(value, Mapping) and column.startswith(prefix := f"{name}."):
            return _cell(value, column.removeprefix(prefix))
    return None
