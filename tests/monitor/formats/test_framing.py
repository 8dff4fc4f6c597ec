import zlib

import pytest

from tests.support.decoding import columns, decoder, labels, rejected

RECORD = b'{"heat": 20.5}'
GLUE = b"\x03\0" + bytes(range(16))


@pytest.mark.parametrize("type", ["auto", "json"])
@pytest.mark.parametrize(
    "framed",
    [
        *(b"\0" + number.to_bytes(4) + RECORD for number in (1, ord("\n"), ord("{"), 100_001)),
        b"\0" + (10).to_bytes(8) + RECORD,
        GLUE + RECORD,
        b"\x03\x05" + bytes(16) + zlib.compress(RECORD),
    ],
)
def test_json_is_read_within_a_registrys_frame(framed, type):
    batch = decoder(type=type).messages([framed, RECORD, framed], ["a", "b", "c"])
    assert (columns(batch), labels(batch.keys), rejected(batch)) == (
        {"heat": [20.5] * 3},
        ["a", "b", "c"],
        {},
    )


@pytest.mark.parametrize("others", [[], [RECORD]])
def test_a_frame_around_anything_else_is_named_as_such(others):
    batch = decoder().messages([b"\0\0\0\0\x01\x02,1\n\x40", *others])
    assert (len(batch), rejected(batch)) == (len(others), {"syntax": 1})
    assert "Avro" in batch.rejections[0].example
