"""Metrics as Telegraf flushes them: many series under one stamp, cut wherever a batch is full."""

import json

import pytest

from bsimon.monitor.batch import Batch
from tests.support.decoding import decoder, rejected, streams

START, ROUNDS = 1_750_000_000, 6
SECONDS = [(START + 10 * row) * 10**9 for row in range(ROUNDS)]
COUNT = list(range(ROUNDS))


def gathered(row, host):
    return [
        ("system", {"host": host}, {"load": row}),
        ("system", {"host": host}, {"users": 2}),
        ("system", {"host": host}, {"uptime_format": "1 day, 2:00"}),
        ("mem", {"host": host}, {"used": 10 + row}),
        ("disk", {"host": host, "path": "a"}, {"used": 20 + row}),
        ("disk", {"host": host, "path": "b"}, {"used": 30 + row}),
        ("opcua", {"host": host, "id": "1"}, {"heat": 40 + row, "Quality": "OK"}),
        ("opcua", {"host": host, "id": "2"}, {"flow": 50 + row, "Quality": "OK"}),
    ]


METRICS = [(*own, SECONDS[row]) for row in COUNT for host in "hk" for own in gathered(row, host)]


def line(name, tags, fields, stamp):
    series = ",".join([name, *(f"{tag}={value}" for tag, value in tags.items())])
    return f"{series} {','.join(f'{field}={json.dumps(value)}' for field, value in fields.items())} {stamp}\n"


def as_lines(metrics):
    return "".join(line(*own) for own in metrics)


def as_json(metrics):
    names = ("name", "tags", "fields", "timestamp")
    return json.dumps({"metrics": [dict(zip(names, own, strict=True)) for own in metrics]})


def flushed(metrics, sizes, form=as_lines, **given):
    live, batches, start = decoder(**given), [], 0
    while part := metrics[start : start + sizes[min(len(batches), len(sizes) - 1)]]:
        batches.append(live.document(form(part).encode()))
        state, live, start = json.loads(json.dumps(live.state())), decoder(**given), start + len(part)
        live.restore(state)
    return Batch.join([*batches, live.finish()])


def plus(offset):
    return [offset + row for row in COUNT]


@pytest.mark.parametrize("size", [1, 3, 7, 1000])
def test_a_host_is_one_stream_however_the_flushes_are_cut(size):
    batch = flushed(METRICS, [16, size], key="host")
    own = {
        "system.load": COUNT,
        "system.users": [2] * ROUNDS,
        "mem.used": plus(10),
        "disk.a.used": plus(20),
        "disk.b.used": plus(30),
        "opcua.heat": plus(40),
        "opcua.flow": plus(50),
    }
    assert (streams(batch), rejected(batch)) == ({"h": (SECONDS, own), "k": (SECONDS, own)}, {})


def test_without_a_key_each_set_of_tags_is_one():
    found = streams(flushed(METRICS, [16, 5]))
    assert found["h"] == (SECONDS, {"system.load": COUNT, "system.users": [2] * ROUNDS, "mem.used": plus(10)})
    assert found["k,b"] == (SECONDS, {"used": plus(30)})
    assert len(found) == 10


def test_lines_of_one_series_under_one_stamp_are_one_row():
    metrics = [own for own in METRICS if own[0] == "system"]
    assert streams(flushed(metrics, [4]))["h"] == (SECONDS, {"load": COUNT, "users": [2] * ROUNDS})


def test_a_tag_that_changes_with_time_makes_no_new_feature():
    metrics = [("pump", {"host": "h", "lot": str(row % 2)}, {"heat": row}, SECONDS[row]) for row in COUNT]
    assert streams(flushed(metrics, [4], key="host")) == {"h": (SECONDS, {"heat": COUNT})}


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_in_json_no_series_is_merged_with_another_even_if_it_comes_later(size):
    metrics = [own for own in METRICS if own[0] == "mem" or (own[0] == "disk" and own[3] > SECONDS[0])]
    found = streams(flushed(metrics, [size], as_json))
    assert found["h,mem"] == (SECONDS, {"fields.used": plus(10)})
    assert found["k,b,disk"] == (SECONDS[1:], {"fields.used": plus(30)[1:]})
    assert len(found) == 6
