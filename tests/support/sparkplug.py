"""Sparkplug B payloads, encoded by hand so that they owe nothing to the reader's own schema."""

import struct

INT8, INT16, INT32, INT64, UINT32, FLOAT, DOUBLE, BOOLEAN, STRING, DATE_TIME = (
    1,
    2,
    3,
    4,
    7,
    9,
    10,
    11,
    12,
    13,
)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if value is None:
        return b""
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def metric(name=None, value=None, alias=None, datatype=None, time=None, more=b""):
    """`name` may be an alias instead."""
    name, alias = (None, name) if isinstance(name, int) else (name, alias)
    if isinstance(value, float) and datatype == FLOAT:
        more += varint(12 << 3 | 5) + struct.pack("<f", value)
    elif type(value) is int:
        more += field(11, value % 2**64) if datatype in (INT64, DATE_TIME) else field(10, value % 2**32)
    elif value is not None:
        more += field({float: 13, bool: 14, str: 15}[type(value)], value)
    return field(2, field(1, name) + field(2, alias) + field(3, time) + field(4, datatype) + more)


def message(kind, stream, time, *metrics):
    """The topic and the payload. `time` is in milliseconds."""
    group, rest = stream.split("/", 1)
    return f"spBv1.0/{group}/{kind}/{rest}", field(1, time) + b"".join(metrics)
