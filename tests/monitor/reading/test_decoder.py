import json
import random
from contextlib import suppress

import numpy as np
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from tests.support.decoding import columns, content, decoder, feed, labels, read, rejected, times

HEADER = b"time,pump,flow,heat\n"
ROWS = [b"1700000000,a,1,\n", b"1700000001,b,2.5,ON\n", b"1700000002,a,n/a,7\n"]


@pytest.mark.parametrize(
    "bodies",
    [
        [HEADER + row for row in ROWS],
        [HEADER + ROWS[0], *ROWS[1:]],
        [HEADER, *ROWS],
        [HEADER + ROWS[0], b"heat,flow,pump,time\nON,2.5,b,1700000001", b"7,,a,1700000002"],
        [HEADER + ROWS[0], b'[{"time": 1700000001, "pump": "b", "flow": 2.5, "heat": true}]', ROWS[2]],
    ],
)
def test_bodies_give_the_rows_of_the_file(bodies):
    live = decoder(key="pump")
    batch = Batch.join([live.document(body) for body in bodies])
    assert content(batch) == content(read(HEADER + b"".join(ROWS), key="pump"))


@pytest.mark.parametrize(
    "first", [b"hello", b"x,y\n1,2\n", b'{"hello": "world"}', b"time,pump,z\nsoon,a,1\n"]
)
def test_a_useless_first_body_does_not_shape_the_rest(first):
    live = decoder(key="pump")
    with suppress(UserError):
        assert len(live.document(first)) == 0
    assert live.document(HEADER + ROWS[1]).features == ("flow", "heat")


def test_a_row_is_handed_on_as_soon_as_its_line_is_whole():
    live = decoder()
    assert [len(live.feed(piece)) for piece in (HEADER, ROWS[0][:-1], b"\n")] == [0, 0, 1]


def test_a_rotated_file_may_have_another_header_or_none():
    live = decoder(key="pump")
    batches = [live.feed(HEADER + ROWS[0] + b"17000")]
    for start in (ROWS[1], b"Log\npump,time,heat\na,1700000002,7\n"):
        live.restart()
        batches.append(live.feed(start))
    assert content(Batch.join(batches)) == content(read(HEADER + b"".join(ROWS), key="pump"))


@pytest.mark.parametrize("start", [b'{"a": 1}\n', b"a\n1\n", b'[{"a": 1},'])
def test_an_endless_record_is_not_kept(start):
    live = decoder()
    batch = Batch.join([live.feed(start), *(live.feed(b"x" * limits.RECORD_BYTES) for _ in range(4))])
    assert rejected(batch) == {"size": 1}
    assert len(json.dumps(live.state())) < 2000


def test_messages_take_their_key_and_time_from_the_source():
    payloads = [b'{"a": 1}', b"oops", b'{\n "a": 2\n}', b'[{"a": 3}, {"a": 4}]', b""]
    batch = decoder().messages(payloads, keys=list("pqrst"), times=[1, 2, 3, 4, 5])
    assert (columns(batch), labels(batch.keys), times(batch)) == (
        {"a": [1, 2, 3, 4]},
        list("prss"),
        [1, 3, 4, 4],
    )
    assert batch.rejections[0].example.startswith("message 2: ")


def test_csv_messages_may_hold_several_rows():
    batch = decoder().messages([b"1,2", b"3,4\n5,6\n", b"7,8"], keys=list("pqr"))
    assert (columns(batch)["1"], labels(batch.keys)) == ([1, 3, 5, 7], list("pqqr"))


def test_one_value_a_topic_is_joined_into_rows():
    live = decoder()
    payloads = [b"1.5", b"ON", b'{"value": 2.5}', b" 0\n", b"3"]
    batch = live.messages(payloads, features=["flow", "valve"] * 2 + ["flow"], times=[0, 1, 10, 11, 20])
    assert columns(batch) == {"flow": [1.5, 2.5], "valve": [1, 0]}


SAMPLES = [
    b"Title\ntime,pump,a,b\n" + b'2024-03-13 10:00:00,"p, 1",1.5,ON\n13/03/2024 10:00:01,q,,2\n' * 3,
    b"time;a;b\r\n" + b"13.03.2024 10:00;1,5;1.234,5\r\n" * 4,
    b" 1 2.5  3e4\n" * 5,
    b"tag,time,value\n" + b"x,1,2\ny,1,True\nx,2,3\n" * 2,
    b'{"ts": 1700000000.5, "pump": "a\\"", "m": {"x": [1, {"y": null}]}, "b": true}\n' * 4,
    b'[{"ts": "2024-01-01T00:00:00Z", "a": 1},\n {"ts": "2024-01-01T00:00:01+01:00", "a": [2]}]',
    b'm,pump=a x=1,y="s" 1700000000000000000\n' * 4,
]
SPLINTERS = [*(bytes([byte]) for byte in b'\n\r\0"\\,;{}[]: \t#-.9e=\xff'), b"NaN", b"9" * 30, "é".encode()]


def damaged(rng):
    data = bytearray(rng.choice(SAMPLES))
    for _ in range(rng.choice([1, 2, 5, 20])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 8])] = rng.choice([*SPLINTERS, b"", rng.choice(SAMPLES)[:20]])
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_input_gives_rows_or_a_message(seed):
    rng = random.Random(seed)
    for _ in range(100):
        data = damaged(rng)
        given = rng.choice([{}, {}, {"key": "pump"}, {"state": 1}, {"timezone": "Europe/Berlin"}])
        pieces = [data[at : at + 40] for at in range(0, len(data), 40)]
        for way in (read, feed, post, publish):
            try:
                batch = way(data if way is read else pieces if way is feed else [data, damaged(rng)], **given)
            except UserError:
                continue
            assert not np.isinf(batch.values).any()
            assert batch.times is None or len(batch.times) == len(batch)
            assert batch.keys is None or len(labels(batch.keys)) == len(batch)


def post(bodies, **given):
    live = decoder(**given)
    return Batch.join([live.document(body) for body in bodies])


def publish(bodies, **given):
    payloads = b"\n".join(bodies).split(b"\n")
    return decoder(**given).messages(payloads, keys=["k"] * len(payloads))


def outcomes(results):
    return [
        str(each) if isinstance(each, UserError) else (content(each), each.rejections) for each in results
    ]


@pytest.mark.parametrize("seed", range(20))
def test_bodies_read_together_give_what_each_gives_alone(seed):
    record = b'{"time": 1700000003, "pump": "c", "flow": 4}'
    good = [HEADER + ROWS[0], HEADER + ROWS[1] + ROWS[2].strip(), record, record + b"\r\n" + record + b"\n"]
    odd = [
        *(
            HEADER,
            ROWS[1],
            b"",
            b"hello",
            HEADER + b"soon,a,1,2",
            HEADER + b'1700000000,"a,1,2',
            HEADER + b"\n",
        ),
        *(b"heat,flow,pump,time\nON,2.5,b,1700000001", HEADER + ROWS[0].replace(b"\n", b"\r") + ROWS[1]),
        *(record[:-1], record + record, b"[%b]" % record, b"{}", record.replace(b"flow", b"speed")),
    ]
    chance = random.Random(seed)
    bodies = [body for body in chance.choices(good, k=12) for _ in range(chance.randint(1, 4))]
    for body in chance.sample(odd, 5):
        bodies.insert(chance.randrange(len(bodies)), body)
    alone = decoder(key="pump")
    expected = [result for body in bodies for result in alone.documents([body])]
    assert outcomes(decoder(key="pump").documents(bodies)) == outcomes(expected)


def test_a_large_body_keeps_its_line_numbers_under_a_header_that_comes_again():
    live = decoder(key="pump")
    live.document(HEADER + ROWS[0])
    batch = live.document(HEADER + ROWS[1] * 20_000 + HEADER + b"soon,a,1,2\n" + ROWS[0])
    assert columns(batch)["flow"] == [2.5] * 20_000 + [1]
    assert [(each.count, each.example[:11]) for each in batch.rejections] == [(1, "line 20003:")]
