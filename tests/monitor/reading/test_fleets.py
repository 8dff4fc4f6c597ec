"""One device's keys, types and dates never decide another's."""

import json
import random

import numpy as np
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.formats import limits
from tests.support.decoding import columns, decoder, instants, json_lines, labels, rejected, streams

START = 1_750_000_000
USUAL = [{"ts": START + row, "device": name, "x": row / 2, "y": -row} for row in range(40) for name in "ab"]


def posted(records, size, **given):
    live = decoder(**given)
    bodies = [json_lines(records[at : at + size]).encode() for at in range(0, len(records), size)]
    return Batch.join([own for own in live.documents(bodies) if isinstance(own, Batch)])


def others(batch):
    return {name: own for name, own in streams(batch).items() if name in "ab" and name}


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(
    "odd",
    [
        {"ts": START, "x": [1, 2]},
        {"ts": START, "x": {"error": 5}},
        {"ts": START, "x": [1, {"a": 2}], "y": "text"},
        {"time": START, "x": 1},
        {"ts": START, "name": "boot", "value": 1},
        {"ts": "01/02/2026", "x": 1},
        {"x": 1},
        {"ts": START} | {f"v{at}": at for at in range(1100)},
    ],
    ids=lambda odd: json.dumps(odd)[:40],
)
def test_another_devices_first_record_changes_nothing(odd, size):
    assert others(posted([odd | {"device": "odd"}, *USUAL], size, key="device")) == streams(
        posted(USUAL, 1000, key="device")
    )


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("odd", [{"time": START - 1, "x": 1}, {"ts": START - 1, "name": "boot", "value": 1}])
def test_a_streams_own_odd_first_record_costs_no_other(odd, size):
    rows = [{"ts": START + row, "x": row} for row in range(40)]
    batch = posted([odd, *rows], size)
    assert columns(batch)["x"][-40:] == list(range(40))
    assert batch.times[-40:].tolist() == [(START + row) * 10**9 for row in range(40)]


def test_a_settled_stream_keeps_its_time_column():
    batch = posted([*USUAL, {"time": START + 99, "device": "a", "x": 1}], 1, key="device")
    assert (len(batch), rejected(batch)) == (len(USUAL), {"time": 1})


def test_devices_with_sensors_of_their_own_all_learn():
    config = ScoringConfig.model_validate(
        {"fields": {"key": "device"}, "baseline": {"size": 40}, "regimes": {"count": 1}}
    )
    noise = np.random.default_rng(0).normal(size=(45, 130, 8)).round(3).tolist()
    records = [
        {"ts": START + row, "device": f"d{at}"}
        | {f"d{at}_{place}": value for place, value in enumerate(values)}
        for row, machines in enumerate(noise)
        for at, values in enumerate(machines[: 130 if row < 2 else 3])
    ]
    live, engine = decoder(key="device"), Engine(config)
    assert engine.ingest(live.document(json_lines(records).encode()), 0.0).accepted == len(records)
    end = engine.snapshot(0.0)
    assert {key for key, learning in zip(end.keys, end.learning, strict=True) if not learning} == {
        "d0",
        "d1",
        "d2",
    }


def test_a_machines_dead_sensor_is_pointed_out_but_not_the_sensors_of_unlike_machines():
    config = ScoringConfig.model_validate({"baseline": {"size": 40}, "regimes": {"count": 1}})
    sensors = {"pump": "xy", "other pump": "x", "fan": "uv"}
    records = [
        {"ts": START + row, "device": name} | dict(zip(own, pair, strict=False))
        for row, pair in enumerate(np.random.default_rng(0).normal(size=(45, 2)).tolist())
        for name, own in sensors.items()
    ]
    notes = Engine(config).ingest(decoder(key="device").document(json_lines(records).encode()), 0.0).notes
    assert [note for note in notes if "empty or text" in note] == [
        "other pump: empty or text throughout the baseline, so not watched: y"
    ]


@pytest.mark.parametrize("form", ["json", "influx", "single readings"])
def test_they_do_not_fill_the_memory_with_each_others_gaps(form):
    cells = [
        (f"d{at}", START + row, {f"d{at}_{place}": place for place in range(4)})
        for row in range(10)
        for at in range(700)
    ]
    body = {
        "json": lambda: json_lines({"device": name, "ts": time} | own for name, time, own in cells),
        "influx": lambda: "".join(
            f"m,device={name} {','.join(f'{k}={v}' for k, v in own.items())} {time}\n"
            for name, time, own in cells
        ),
        "single readings": lambda: json_lines(
            {"device": name, "ts": time, "name": k, "value": v}
            for name, time, own in cells
            for k, v in own.items()
        ),
    }[form]()
    live = decoder(key="device")
    parts = [
        part
        for batch in (live.document(body.encode()), live.finish())
        for part in (batch, *batch.others)
        if len(part)
    ]
    assert sum(map(len, parts)) == 7000
    assert sum(part.values.size for part in parts) < 7000 * 2800 / 8
    own = Batch.join(
        [part[part.keys.codes == part.keys.names.index("d5")] for part in parts if "d5" in part.keys.names]
    )
    assert columns(own) == {f"d5_{place}": [place] * 10 for place in range(4)}
    assert own.times.tolist() == [(START + row) * 10**9 for row in range(10)]


def test_records_that_each_have_a_key_of_their_own_are_cut_off_and_the_usual_ones_kept():
    flood = [{"device": "odd", f"k{at}": 1} for at in range(limits.KEYS + 50)]
    batch = decoder(key="device").document(json_lines([*USUAL[:40], *flood, *USUAL[40:]]).encode())
    usual = Batch.join([part[:] for part in (batch, *batch.others) if set(part.keys.names) != {"odd"}])
    assert others(usual) == streams(posted(USUAL, 1000, key="device"))
    assert list(rejected(batch)) == ["size"]


def test_a_flood_of_names_in_one_stream_leaves_room_in_the_others():
    flood = [{"ts": START, "device": "odd", "name": f"n{at}", "value": 1} for at in range(limits.COLUMNS + 1)]
    usual = [{"ts": START + row, "device": "a", "name": "x", "value": row} for row in range(3)]
    assert others(posted([*flood, *usual], 10_000, key="device"))["a"][1] == {"x": [0, 1]}


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("count", [2, 9])
def test_retained_words_do_not_make_states_of_what_follows(count, size):
    messages = [(b"online", f"s{at}") for at in range(count)] + [(b'{"heat": 20.5}', "room")] * 6
    live = decoder()
    batch = Batch.join(
        [live.messages(*zip(*messages[at : at + size], strict=True)) for at in range(0, len(messages), size)]
    )
    assert (columns(batch), batch.states, rejected(batch)) == ({"heat": [20.5] * 6}, None, {"syntax": count})


def test_dates_in_doubt_cost_only_their_own_devices_messages():
    doubtful = [(b'{"ts": "01/02/2026 10:00", "x": 1}', "odd")] * 50
    messages = [(b'{"ts": "2026-02-01T10:00:00Z", "x": 2}', "a")] * 800
    messages[25:25] = doubtful
    batch = decoder().messages(*zip(*messages, strict=True))
    assert (labels(batch.keys), rejected(batch)) == (["a"] * 800, {"time": 50})
    assert "--date-order" in batch.rejections[0].example


def test_each_device_has_its_own_order_of_day_and_month():
    dates = [("eu", "13/01/2026"), ("us", "01/13/2026"), ("eu", "01/02/2026"), ("us", "02/01/2026")]
    batch = posted([{"device": name, "ts": date, "x": 1} for name, date in dates], 1, key="device")
    assert batch.times.tolist() == instants("2026-01-13", "2026-01-13", "2026-02-01", "2026-02-01")


def test_each_device_has_its_own_header():
    messages = [
        (b"a,b", "p"),
        (b"b,a", "q"),
        (b"1,2", "p"),
        (b"1,2", "q"),
        (b"7;8;9", "r"),
        (b'{"c": 5}', "s"),
    ]
    live = decoder()
    found = streams(Batch.join([live.messages([payload], [key]) for payload, key in messages]))
    assert {name: own for name, (_, own) in found.items()} == {
        "p": {"a": [1], "b": [2]},
        "q": {"a": [2], "b": [1]},
        "r": {"1": [7], "2": [8], "3": [9]},
        "s": {"c": [5]},
    }


@pytest.mark.parametrize("tags", [",host=a", ""])
def test_an_influx_measurement_that_comes_later_is_another_feature(tags):
    live = decoder()
    bodies = [
        f"temp{tags} value=20 {START}\n",
        *(f"temp{tags} value=21 {START + row}\npressure{tags} value=4 {START + row}\n" for row in (1, 2)),
    ]
    batch = Batch.join([*(live.document(body.encode()) for body in bodies), live.finish()])
    assert columns(batch) == {"temp.value": [20, 21, 21], "pressure.value": [None, 4, 4]}


WORDS = [
    "ts",
    "time",
    "t",
    "x",
    "y",
    "X",
    "name",
    "value",
    "data",
    "id",
    "quality",
    "x.y",
    "date",
    "tags",
    "",
]
LEAVES = [
    0,
    -127,
    1.5,
    START,
    START * 1000,
    "01/02/2026",
    "13/01/2026",
    "10:00:00",
    "Bad",
    "2 kW",
    "{",
    None,
    True,
    2**70,
]


def arbitrary(chance, depth):
    kind = chance.random()
    if depth and kind < 0.25:
        return [arbitrary(chance, depth - 1) for _ in range(chance.randrange(4))]
    if depth and kind < 0.5:
        return {chance.choice(WORDS): arbitrary(chance, depth - 1) for _ in range(chance.randrange(4))}
    return chance.choice(LEAVES)


def with_intruder(chance, records):
    records = records.copy()
    for _ in range(chance.choice([1, 5, 60])):
        odd = {chance.choice(WORDS): arbitrary(chance, 3) for _ in range(chance.randrange(6))}
        records.insert(chance.choice([0, chance.randrange(len(records))]), odd | {"device": "odd"})
    return records


def published(records, size):
    live, payloads = decoder(), [(json.dumps(own).encode(), own["device"]) for own in records]
    batches = [
        live.messages(*zip(*payloads[at : at + size], strict=True)) for at in range(0, len(payloads), size)
    ]
    return Batch.join(batches)


FLEETS = [
    USUAL,
    [
        {"device": own["device"], "x": {"y": own["x"]}, "tags": [own["y"], 2]}
        | {"time": f"2026-01-01T00:00:{-own['y']:02}Z"}
        for own in USUAL
    ],
    [
        {"device": own["device"], "ts": own["ts"], "name": name, "value": own[name]}
        for own in USUAL
        for name in "xy"
    ],
    [
        {
            "device": own["device"],
            "ts": own["ts"],
            "data": [{"name": name, "value": own[name]} for name in "xy"],
        }
        for own in USUAL
    ],
]


@pytest.mark.parametrize("seed", range(40))
def test_adding_one_devices_arbitrary_records_changes_nothing_for_the_others(seed):
    chance = random.Random(seed)
    usual, size = FLEETS[seed % len(FLEETS)], chance.choice([3, 20, 1000])
    mixed = with_intruder(chance, usual)
    expected = streams(posted(usual, 1000, key="device"))
    assert len(expected) == 2
    assert others(posted(mixed, size, key="device")) == expected
    assert others(published(mixed, size)) == expected
