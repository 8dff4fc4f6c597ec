"""The topics and payloads of Sparkplug B (Eclipse Sparkplug 3.0, chapters 4 and 6), as far as readings go."""

import zlib
from collections.abc import Iterable, Iterator
from math import nan
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from bsimon.monitor.formats import limits

NAMESPACE = "spBv1.0"
_FIELDS = {
    "Payload": "1 timestamp uint64, 2 metrics Metric*, 3 seq uint64, 4 uuid bytes, 5 body bytes",
    "Metric": "1 name bytes, 2 alias uint64, 3 timestamp uint64, 4 datatype uint32, 5 is_historical bool, "
    "7 is_null bool, 9 properties PropertySet, 10 int_value uint32, 11 long_value uint64, "
    "12 float_value float, 13 double_value double, 14 boolean_value bool, 15 string_value bytes, "
    "18 template_value Template",
    "Template": "2 metrics Metric*, 5 is_definition bool",
    "PropertySet": "1 keys bytes*, 2 values PropertyValue*",
    "PropertyValue": "3 int_value uint32",
}
"""Each field's number, name and type, with a star if it repeats. Text is bytes, since it may be no UTF-8."""
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
"""By data type. Signed numbers travel in unsigned fields."""
_BOOLEAN, _DATE_TIME = 11, 13
_GOOD = 192
_COMPRESSED = b"SPBV1.0_COMPRESSED"


def _payload_class() -> Any:
    kinds, file = descriptor_pb2.FieldDescriptorProto, descriptor_pb2.FileDescriptorProto(name="sparkplug")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, member, kind in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=member, number=int(number), label=label)
            if (kind := kind.removesuffix("*")) in _FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
            if member.endswith("_value") and name == "Metric":
                field.oneof_index = 0
        if name == "Metric":
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


class SparkplugTopic(NamedTuple):
    kind: str
    """Such as NBIRTH or DDATA."""
    node: str
    """With its group: `plant/gateway`."""
    stream: str
    """The node, or one of its devices: `plant/gateway/pump`."""

    @staticmethod
    def parse(text: str) -> "SparkplugTopic | None":
        """None unless an edge node sends on it. Commands, and the states of hosts, are no readings."""
        levels = text.split("/")
        if len(levels) not in (4, 5) or levels[0] != NAMESPACE:
            return None
        _, group, kind, *names = levels
        is_own = kind[:1] == "ND"[len(names) - 1] and kind[1:] in ("BIRTH", "DATA", "DEATH")
        return SparkplugTopic(kind, f"{group}/{names[0]}", "/".join([group, *names])) if is_own else None


def parse(data: bytes) -> Any:
    """None if it is no payload."""
    try:
        payload = Payload.FromString(data)
        if payload.uuid != _COMPRESSED:
            return payload
        unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS)  # Deflate or gzip.
        body = unpacker.decompress(payload.body, 16 * limits.RECORD_BYTES)
        return Payload.FromString(body) if unpacker.eof else None
    except (DecodeError, zlib.error):
        return None


def members(template: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The metrics of an instance of a template, under their paths. A definition has none."""
    for member in () if template.is_definition else template.metrics:
        yield f"{name}/{member.name.decode(errors='replace')}", member


def value_of(metric: Any, datatype: int) -> float | str | None:
    """NaN if it is null or bad, and None if it is neither a number nor text. `datatype` is 0 if unknown."""
    field = metric.WhichOneof("value")
    if datatype >= _DATE_TIME and field != "string_value":
        return None
    if metric.is_null or (metric.HasField("properties") and _is_bad(metric.properties)):
        return nan if datatype <= _BOOLEAN else ""
    if field is None or field == "template_value":
        return None
    value = getattr(metric, field)
    if field == "string_value":
        return str(value.decode(errors="replace"))
    if field in ("int_value", "long_value"):
        bits = _SIGNED_BITS.get(datatype) if datatype else 32 if field == "int_value" else 64
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1) if bits else value
    return float(value)


def rebirth_request(node: str, milliseconds: int) -> tuple[str, bytes]:
    """The topic and payload that ask a node to send its births again."""
    group, name = node.split("/")
    payload = Payload(timestamp=milliseconds)
    payload.metrics.add(
        name=b"Node Control/Rebirth", timestamp=milliseconds, datatype=_BOOLEAN, boolean_value=True
    )
    return f"{NAMESPACE}/{group}/NCMD/{name}", payload.SerializeToString()


def _is_bad(properties: Any) -> bool:
    pairs: Iterable[tuple[bytes, Any]] = zip(properties.keys, properties.values, strict=False)
    return any(
        key == b"Quality" and own.HasField("int_value") and own.int_value != _GOOD for key, own in pairs
    )
