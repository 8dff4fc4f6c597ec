"""Bytes that stand before a message, and say what it is."""

import zlib
from contextlib import suppress

from bsimon.monitor.formats import limits

PRECISION = b"# precision: "
"""As the first line, followed by a unit of time or `auto`, it says that the rest is Influx line protocol."""
MARKS = (b"\0", b"\x03\0", b"\x03\x05")
"""How the frames of schema registries begin. JSON needs no schema to be read."""
_CONFLUENT, _APICURIO, _GLUE = 5, 9, 18


def unframed(payload: bytes) -> bytes | None:
    """The JSON within a frame, or any other message as it is. None for a frame around something else."""
    if not payload.startswith(MARKS):
        return payload
    bodies = [payload[_CONFLUENT:], payload[_APICURIO:]] if payload[0] == 0 else [payload[_GLUE:]]
    if payload.startswith(MARKS[2]):
        with suppress(zlib.error):
            bodies = [zlib.decompressobj().decompress(bodies[0], limits.RECORD_BYTES + 1)]
    return next((body for body in bodies if body.lstrip().startswith((b"{", b"["))), None)
