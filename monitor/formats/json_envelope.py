"""Records that come wrapped, as web services send them: `{"count": 2, "data": [{...}, {...}]}`."""

import re
from collections.abc import Set

import msgspec
import numpy as np

from bsimon.monitor.formats import names
from bsimon.monitor.formats.lines import NO_LINES, Lines

_WRAPPERS = ("data", "rows", "records", "items", "results", "readings", "samples", "measurements", "values")
_OPENING = re.compile(rb'"(?:%b)"\s*:\s*\[\s*[{\]]' % "|".join(_WRAPPERS).encode(), re.IGNORECASE)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_REACH = 4096


def opens_envelope(data: bytes | bytearray) -> bool:
    return _OPENING.search(data, 0, _REACH) is not None


def unwrapped(lines: Lines, labels: Set[str]) -> Lines:
    """A line for each record in an envelope. Records inherit its members that are among `labels`."""
    records = [_records(lines[index], labels) for index in range(len(lines))]
    data = b"".join(record + b"\n" for own in records for record in own)
    return Lines.of(data).numbered(np.repeat(lines.numbers, list(map(len, records)))) if data else NO_LINES


def _records(line: bytes, labels: Set[str]) -> list[bytes]:
    """The line itself, if it is no envelope."""
    try:
        members = _MEMBERS.decode(line)
        wrappers = [name for name, raw in members.items() if _is_wrapper(name, raw)]
        if len(wrappers) != 1:
            return [line]
        records = list(map(bytes, _ELEMENTS.decode(members.pop(wrappers[0]))))
        inner = _MEMBERS.decode(records[0]) if records else {}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return [line]
    # Objects that share one time are the parts of one row, such as a motor's phases.
    if any(map(names.names_time, members)) and not any(map(names.names_time, inner)):
        return [line]
    inherited = {
        name: raw for name, raw in members.items() if names.fold(name) in labels and name not in inner
    }
    if not inherited:
        return records
    opening = msgspec.json.encode(inherited)[:-1] + b","
    return [opening + record[1:] for record in records]


def _is_wrapper(name: str, value: msgspec.Raw) -> bool:
    return name.lower() in _WRAPPERS and re.match(rb"\[\s*[{\]]", memoryview(value)) is not None
