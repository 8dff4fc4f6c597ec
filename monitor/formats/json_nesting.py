"""The parts of a JSON text, taken apart without being decoded, and the records of a SenML pack."""

import re
from typing import Any

import msgspec
from msgspec import Raw

Members = dict[str, Raw]
FEW_PARTS = 20
"""More objects than this are records, not the parts of a machine."""
elements_of = msgspec.json.Decoder(list[Raw]).decode
children_of = msgspec.json.Decoder(Members).decode
_PACK = msgspec.json.Decoder(list[dict[str, Any]])
_INDEXED = re.compile(rb'\{\s*"[0-9]').search
_RELATIVE = 2**28
"""A SenML time below this counts from now."""


def opening(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def members_of(record: bytes | Raw, path: str = "") -> Members:
    """By dotted names, down to arrays and plain values."""
    members: Members = {}
    for name, value in children_of(record).items():
        members |= members_of(value, f"{path}{name}.") if opening(value) == b"{" else {path + name: value}
    return members


def may_hold_records(text: bytes | bytearray) -> bool:
    """Whether it has an array, or an object that could stand for one."""
    return b"[" in text or text.count(b"{") > FEW_PARTS or bool(_INDEXED(text))


def senml_records(pack: bytes) -> list[bytes]:
    """The resolved records of RFC 8428. The base name stays apart, since it is the device's."""
    base: dict[str, Any] = {}
    records = []
    for own in _PACK.decode(pack):
        base |= {name: own[name] for name in ("bn", "bt", "bv") if name in own}
        is_number = type(own.get("v")) in (int, float)
        value = own["v"] + base.get("bv", 0) if is_number else own.get("vb", own.get("s"))
        time = base.get("bt", 0) + own.get("t", 0)
        device, name = (base.get("bn"), own["n"]) if "n" in own else (None, base.get("bn"))
        if value is not None:
            timed = {"time": time} if time >= _RELATIVE else {}
            records.append(msgspec.json.encode({"device": device, "name": name, "value": value} | timed))
    return records
