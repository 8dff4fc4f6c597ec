import gzip
import json
import zlib

import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from tests.support import sparkplug as types
from tests.support.decoding import columns, decoder, labels, rejected, streams
from tests.support.sparkplug import DOUBLE, INT64, field, message, metric

START, DAY = 1_750_000_000_000, 86_400_000
NODE, PUMP, FAN = "plant/gate", "plant/gate/pump", "plant/gate/fan"
NULL, HISTORICAL = field(7, 1), field(5, 1)


def node_birth(session=1, time=START):
    control = metric("Node Control/Rebirth", False, datatype=types.BOOLEAN)
    return message("NBIRTH", NODE, time, metric("bdSeq", session, datatype=INT64), control)


def birth(stream=PUMP, first=1, time=START):
    heat, flow = metric("heat", 70.0, first, DOUBLE, START - DAY), metric("flow", 3.0, first + 1, DOUBLE)
    return message("DBIRTH", stream, time, heat, flow)


def data(after, *metrics, stream=PUMP):
    return message("DDATA", stream, START + after, *metrics)


def death(session):
    return message("NDEATH", NODE, None, metric("bdSeq", session, datatype=INT64))


def quality(code):
    return field(9, field(1, "Quality") + field(2, field(1, types.INT32) + field(3, code)))


def batches(messages, size=1000, **given):
    """Each goes to a new decoder, restored from the one before."""
    live = decoder(type="sparkplug", **given)
    for at in range(0, len(messages), size):
        topics, payloads = zip(*messages[at : at + size], strict=True)
        yield live.messages(payloads, topics, None, [START * 10**6] * len(topics))
        state, live = json.loads(json.dumps(live.state())), decoder(type="sparkplug", **given)
        live.restore(state)


def read(messages, size=1000, **given):
    return Batch.join(list(batches(messages, size, **given)))


def after(*milliseconds):
    return [(START + own) * 10**6 for own in milliseconds]


MOTOR = field(18, metric("amps", 5.0, datatype=DOUBLE) + field(4, "Motor"))
SAMPLES = [
    node_birth(),
    birth(),
    birth(FAN, 3),
    data(1000, metric(1, 71.0)),
    data(1000, metric(4, 9.0), stream=FAN),
    data(2 * DAY, metric(2, 4.0), metric("mode", "run"), metric("left", more=MOTOR + quality(192))),
    death(1),
]


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_aliases_are_named_by_the_birth_and_unchanged_values_stand_however_long(size):
    batch = read(SAMPLES, size)
    assert streams(batch) == {
        PUMP: (
            after(0, 1000, 2 * DAY),
            {"heat": [70, 71, 71], "flow": [3, 3, 4], "left/amps": [None, None, 5]},
        ),
        FAN: (after(0, 1000), {"heat": [70, 70], "flow": [3, 9]}),
    }
    assert not batch.rejections


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        (types.INT8, -5),
        (types.INT16, -300),
        (types.INT32, -70_000),
        (INT64, -(2**40)),
        (types.UINT32, 2**32 - 9),
        (types.FLOAT, -1.5),
        (types.BOOLEAN, True),
    ],
)
def test_a_value_has_the_type_that_its_birth_gave(datatype, value):
    untyped = metric(7, value, datatype=datatype).replace(field(4, datatype), field(6, 0), 1)
    messages = [
        message("NBIRTH", NODE, START, metric("x", value, 7, datatype)),
        message("NDATA", NODE, START + 1, untyped),
    ]
    assert streams(read(messages)) == {NODE: (after(0, 1), {"x": [value, value]})}


def test_what_is_no_reading_is_left_out():
    others = [
        metric("serial", "A7", datatype=types.STRING),
        metric("serviced", START, datatype=types.DATE_TIME),
        metric("Properties/Hardware Model", 3, datatype=types.INT32),
        metric("Motor", more=field(18, metric("amps", 0.0) + field(5, 1))),
    ]
    messages = [
        message("DBIRTH", PUMP, START, metric("heat", 70.0), *others),
        message("DCMD", PUMP, START + 1, metric("heat", 0.0)),
        ("spBv1.0/STATE/scada", b'{"online": true}'),
        data(2, metric("heat", 9.0, time=START - DAY, more=HISTORICAL)),
    ]
    assert (columns(batch := read(messages)), batch.rejections) == ({"heat": [70]}, ())


def test_a_null_or_bad_reading_is_missing_until_a_good_one_comes():
    changes = [metric(1, more=NULL), metric(2, 4.0), metric(1, 72.0), metric(1, 0.0, more=quality(0))]
    batch = read([birth(), *(data(at, own) for at, own in enumerate(changes, 1))])
    assert columns(batch) == {"heat": [70, None, None, 72, None], "flow": [3, 3, 4, 4, 4]}


def test_a_message_may_hold_several_samples():
    samples = [metric(alias, 10.0 * alias + at, time=START + at) for alias in (1, 2) for at in (1, 2)]
    assert streams(read([birth(), data(9, *samples)]))[PUMP] == (
        after(0, 1, 2),
        {"heat": [70, 11, 12], "flow": [3, 21, 22]},
    )


def test_a_new_birth_may_give_the_aliases_to_other_metrics():
    again = message("DBIRTH", PUMP, START + 5, metric("flow", 4.0, 1, DOUBLE))
    messages = [birth(), node_birth(2, START + 4), data(4, metric(1, 0.0)), again, data(6, metric(1, 5.0))]
    batch = read(messages)
    assert (columns(batch), rejected(batch)) == ({"heat": [70, None, None], "flow": [3, 4, 5]}, {"key": 1})
    assert "rebirth: true" in batch.rejections[0].example


def test_a_metric_may_hold_the_state():
    messages = [data(0, metric("heat", 1.0), metric("Mode", "idle")), data(1, metric("heat", 2.0))]
    batch = read([*messages, data(2, metric("heat", 3.0), metric("Mode", 2))], 1, state="mode")
    assert (labels(batch.states), columns(batch)) == (["idle", "idle", "2"], {"heat": [1, 2, 3]})


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
def test_a_payload_may_be_compressed(pack):
    topic, payload = birth()
    assert columns(read([(topic, field(4, "SPBV1.0_COMPRESSED") + field(5, pack(payload)))])) == {
        "heat": [70],
        "flow": [3],
    }


def test_a_broken_message_costs_no_other():
    batch = read([(birth()[0], b'{"heat": 1}'), ("plant/pump", birth()[1]), birth()])
    assert (len(batch), rejected(batch)) == (1, {"syntax": 1, "key": 1})


@pytest.mark.parametrize(
    ("ending", "stale"),
    [
        ([message("DDEATH", FAN, START + 9)], [FAN]),
        ([death(1)], [FAN, PUMP]),
        ([death(0)], []),
        ([death(1), node_birth(2), birth(time=START + 9)], [FAN]),
    ],
)
def test_a_death_makes_its_streams_stale_at_once_and_a_birth_revives_them(ending, stale):
    engine, born = Engine(ScoringConfig()), [node_birth(), birth(), birth(FAN, 3)]
    first, second, third = batches([*born, *[*ending, *[ending[-1]] * 2][:3], birth(FAN, 3, START + 99)], 3)
    assert not engine.ingest(first, 0.0).alerts
    fired = engine.ingest(second, 1.0).alerts
    assert sorted((alert.stream, alert.kind, alert.status) for alert in fired) == [
        (key, "stale", "firing") for key in stale
    ]
    now = engine.snapshot(1.0)
    assert sorted(key for key, is_stale in zip(now.keys, now.stale, strict=True) if is_stale) == stale
    assert [(alert.stream, alert.reason) for alert in engine.ingest(third, 2.0).alerts] == [
        (FAN, "recovered")
    ] * bool(stale)


def test_a_session_number_that_is_a_template_counts_as_none():
    odd = message("NBIRTH", NODE, START, metric("bdSeq", more=MOTOR))
    assert columns(read([odd, birth()])) == {"heat": [70.0], "flow": [3.0]}
