"""Several machines are never read as one, and one is never read as several."""

import numpy as np
import polars as pl
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import opening, recording
from tests.support.decoding import columns, csv_lines, decoder, feed, json_lines, labels, read, streams

START, ROWS = 1_750_000_000, 40
HEAT = (np.random.default_rng(0).normal(size=(3, ROWS)) + [[20], [50], [80]]).round(2).tolist()  # noqa: RUF005
IN_TURN = [(row, machine) for row in range(ROWS) for machine in range(3)]
ORDERS = {
    "under one stamp": [(START + 30 * row, machine, row) for row, machine in IN_TURN],
    "one after another": [
        (START + 30 * row + machine, machine, row) for row, machine in sorted(IN_TURN, key=lambda own: own[1])
    ],
    "a second apart": [(START + 30 * row + machine, machine, row) for row, machine in IN_TURN],
}
ORDERS["newest first"] = ORDERS["under one stamp"][::-1]


def heats(batch):
    return {name: own["heat"] for name, (_, own) in streams(batch).items()}


def fleet(order, column, names):
    return csv_lines(
        ["time", column, "heat"],
        [(time, names[machine], HEAT[machine][row]) for time, machine, row in ORDERS[order]],
    )


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("column", "names"), [("host", "abc"), ("Kühlraum", "xyz"), ("channel", "123"), ("id", "579")]
)
def test_a_column_that_tells_machines_apart_is_the_key(order, column, names):
    batch = read(fleet(order, column, names))
    assert heats(batch) == dict(zip(names, HEAT, strict=True))
    assert batch.features == ("heat",)


@pytest.mark.parametrize("order", ["under one stamp", "one after another"])
def test_numbers_of_any_name_are_the_key_if_stamps_clash_without_them(order):
    assert heats(read(fleet(order, "m", "123"))) == dict(zip("123", HEAT, strict=True))


def test_machines_that_report_at_random_are_known_by_their_readings():
    turns = np.random.default_rng(0).integers(0, 3, ROWS).tolist()
    rows = [(START + row, "xyz"[machine], HEAT[machine][row]) for row, machine in enumerate(turns)]
    assert labels(read(csv_lines(["time", "addr", "heat"], rows)).keys) == [row[1] for row in rows]


def test_it_may_take_two_columns():
    rows = [
        (time, "ns"[machine // 2], "lr"[machine % 2], HEAT[machine][row])
        for time, machine, row in ORDERS["under one stamp"]
    ]
    text = csv_lines(["time", "hall", "side", "heat"], rows)
    assert (
        heats(read(text))
        == heats(read(text, key="hall,side"))
        == dict(zip(["n,l", "n,r", "s,l"], HEAT, strict=True))
    )
    with pytest.raises(UserError, match=r"'side' tells several machines apart.*--key hall,side"):
        read(text, key="hall")


def test_single_readings_are_joined_machine_by_machine():
    rows = [
        (
            2 * machine + (field == "rh"),
            START + row,
            HEAT[machine][row] + (field == "rh"),
            field,
            "abc"[machine],
        )
        for machine in range(3)
        for field in ("heat", "rh")
        for row in range(ROWS)
    ]
    found = streams(read(csv_lines(["table", "_time", "_value", "_field", "rack"], rows)))
    assert {name: own for name, (_, own) in found.items()} == {
        name: {"heat": own, "rh": [value + 1 for value in own]} for name, own in zip("abc", HEAT, strict=True)
    }


def test_the_key_can_be_turned_off():
    assert read(fleet("under one stamp", "host", "abc"), key="none").keys is None


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("mode", ["idle", "run"] * 60),
        ("pump", np.random.default_rng(1).integers(0, 2, 120)),
        ("pump", ["stopped"] * 60 + ["running"] * 60),
        ("machine", [0] * 60 + [1] * 60),
        ("sensor", np.random.default_rng(1).integers(510, 514, 120)),
        ("gear", [1, 2, 3] * 40),
        ("host", ["a"] * 120),
        ("instance", range(120)),
        ("run_id", np.arange(120) // 30),
    ],
)
def test_modes_switches_and_whole_readings_are_no_key(column, cells):
    rows = zip(range(START, START + 120), cells, np.ravel(HEAT), strict=True)
    assert read(csv_lines(["time", column, "heat"], rows)).keys is None


@pytest.mark.parametrize(
    ("column", "cells"),
    [("ms", [0, 250, 500, 750] * 30), ("rpm", np.random.default_rng(1).integers(0, 50, 120))],
)
def test_nor_are_they_where_several_rows_share_a_stamp(column, cells):
    rows = zip(START + np.arange(120) // 4, cells, np.ravel(HEAT), strict=True)
    assert read(csv_lines(["time", column, "heat"], rows)).keys is None


@pytest.mark.parametrize("column", ["host", "where"])
def test_a_machine_that_comes_after_the_sample_is_refused_with_the_flag(monkeypatch, column):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 200)
    monkeypatch.setattr(recording, "SAMPLE_CELLS", 30)
    with pytest.raises(UserError, match=f"--key {column}"):
        read(fleet("one after another", column, "abc"))


@pytest.mark.parametrize("form", [json_lines, lambda own: pl.DataFrame(own).write_csv()])
@pytest.mark.parametrize("order", ["under one stamp", "a second apart", "one after another"])
def test_live_the_rows_from_before_the_key_showed_go_to_their_machines_too(order, form):
    records = [
        {"time": time, "channel": machine + 1, "heat": HEAT[machine][row]}
        for time, machine, row in ORDERS[order]
    ]
    found = heats(feed(form(records).splitlines(keepends=True), through_state=True))
    assert found == dict(zip("123", HEAT, strict=True))


def test_live_so_do_those_from_before_the_sensors_showed():
    lines = fleet("a second apart", "what", "abc").replace("heat", "value").splitlines(keepends=True)
    found = columns(feed(lines, through_state=True))
    assert found == dict(zip("abc", HEAT, strict=True))


def test_the_stream_that_mixed_them_goes_and_no_row_counts_twice():
    live, engine = decoder(), Engine(ScoringConfig())
    rooms = [{"ts": START + at, "room": f"r{at % 70}", "heat": at % 70 + at / 999} for at in range(280)]
    accepted = [engine.ingest(live.document(json_lines([own]).encode()), 0.0).accepted for own in rooms]
    end = engine.snapshot(0.0)
    assert (accepted, end.accepted) == ([1] * 280, 280)
    assert dict(zip(end.keys, end.rows.tolist(), strict=True)) == {f"r{at}": 4 for at in range(70)}


@pytest.mark.parametrize(("alone", "name"), [(60, "a"), (1000, "")])
def test_a_second_machine_that_joins_later_gets_a_stream_of_its_own(alone, name):
    live = decoder()
    bodies = [
        json_lines({"ts": START + row, "device": "a", "heat": 1.5} for row in range(alone)),
        json_lines({"ts": START + alone, "device": own, "heat": 1.5} for own in "ab"),
    ]
    batch = Batch.join([live.document(body.encode()) for body in bodies])
    assert labels(batch.keys) == [name] * (alone + 1) + ["b"]


def test_one_topic_may_carry_several_machines_without_renaming_the_others():
    payloads = [line.encode() for line in fleet("under one stamp", "channel", "123").splitlines()]
    live = decoder()
    batch = Batch.join(
        [live.messages(payloads, ["radio"] * len(payloads)), live.messages(payloads[-1:], ["other"])]
    )
    assert list(streams(batch)) == ["radio,1", "radio,2", "radio,3", "other"]
    assert columns(batch).keys() == {"heat"}


@pytest.mark.parametrize("rounds", [ROWS, 2500])
@pytest.mark.parametrize(("column", "names"), [("index", "01"), ("index", "0123"), ("where", "xy")])
def test_alike_machines_that_are_polled_moments_apart_are_streams(column, names, rounds):
    heat = np.random.default_rng(0).normal(60, 1, (len(names), rounds)).round(2).tolist()
    rows = [
        (1000 * (START + row) + at, name, heat[at][row])
        for row in range(rounds)
        for at, name in enumerate(names)
    ]
    text = csv_lines(["time", column, "heat"], rows)
    assert heats(read(text)) == dict(zip(names, heat, strict=True))
    assert heats(feed(text.splitlines(keepends=True)[:41])) == {
        name: own[: 40 // len(names)] for name, own in zip(names, heat, strict=True)
    }


def test_an_index_that_goes_round_at_an_even_pace_is_no_key():
    rows = [(START + row, row % 4, heat) for row, heat in enumerate(HEAT[0])]
    assert read(csv_lines(["time", "index", "heat"], rows)).keys is None
