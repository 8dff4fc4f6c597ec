"""A table, written in any supported shape, reads back the same."""

import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta

import openpyxl
import polars as pl
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.errors import UserError
from tests.support.decoding import columns, csv_lines, decoder, feed, json_lines, labels, read, streams

NAMES = ["flow", "Heat", "p_1", "motor amps", "Öl", "rpm", "level2", "vibration"]
STAMPS = [
    lambda moment: int(moment.timestamp()),
    lambda moment: int(moment.timestamp()) * 1000,
    lambda moment: moment.isoformat(),
    lambda moment: f"{moment:%Y-%m-%d %H:%M:%S}",
    lambda moment: f"{moment:%d.%m.%Y %H:%M:%S}",
    lambda moment: f"{moment:%-m/%-d/%y %-I:%M:%S %p}",
    lambda moment: f"{moment:%d-%b-%Y %H:%M:%S.%f}",
]


def invented(chance):
    """Rows of a moment, a machine and its readings."""
    start = datetime(2024, chance.randint(1, 12), chance.randint(13, 27), chance.randrange(24), tzinfo=UTC)
    step, scales = (
        chance.choice([1, 7, 600]),
        {name: 10 ** chance.randint(-3, 6) for name in chance.sample(NAMES, chance.randint(2, 5))},
    )
    machines = chance.choice([["m1"], ["m1", "m2", "007"]])
    return [
        (
            start + timedelta(seconds=row * step),
            machine,
            {name: float(f"{chance.gauss(1, 1) * scale:.6g}") for name, scale in scales.items()},
        )
        for row in range(chance.randint(25, 60))
        for machine in machines
    ]


def records(rows, stamp):
    return [{"time": stamp(moment), "machine": machine} | readings for moment, machine, readings in rows]


def single(rows, stamp):
    return [
        {"tag": name, "time": stamp(moment), "machine": machine, "value": value}
        for moment, machine, own in rows
        for name, value in own.items()
    ]


def delimited(table, chance):
    separator = chance.choice(",;\t|")
    mark = "," if separator == ";" and chance.random() < 0.5 else "."
    cells = (
        [str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row.values()]
        for row in table
    )
    text = chance.choice(["", "Plant export\n\n", "# note\n"]) + csv_lines(list(table[0]), cells, separator)
    return text.replace("\n", chance.choice(["\n", "\r\n"])).encode(
        chance.choice(["utf-8", "utf-8-sig", "utf-16"])
    )


def influx(rows):
    fields = (
        ",".join(name.replace(" ", "\\ ") + f"={value}" for name, value in own.items()) for _, _, own in rows
    )
    return "".join(
        f"plant,machine={row[1]} {own} {int(row[0].timestamp())}000000000\n"
        for row, own in zip(rows, fields, strict=True)
    )


def parquet(table):
    pl.DataFrame(table).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"Sheet{number}")
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def sheet_of(table):
    return [["Plant export"], [], list(table[0]), *(list(row.values()) for row in table)]


def items(rows, stamp):
    return [
        {
            "time": stamp(moment),
            "machine": machine,
            "metrics": [{"name": n, "value": v} for n, v in own.items()],
        }
        for moment, machine, own in rows
    ]


LIVE = {
    "delimited": lambda rows, stamp, chance: delimited(records(rows, stamp), chance),
    "delimited, a reading a record": lambda rows, stamp, chance: delimited(single(rows, stamp), chance),
    "json lines": lambda rows, stamp, _: json_lines(records(rows, stamp)),
    "json, a reading a record": lambda rows, stamp, _: json_lines(single(rows, stamp)),
    "json array": lambda rows, stamp, chance: json.dumps(
        records(rows, stamp), indent=chance.choice([None, 2])
    ),
    "json envelope": lambda rows, stamp, _: json.dumps({"n": len(rows), "a": {"b": records(rows, stamp)}}),
    "json items": lambda rows, stamp, _: json_lines(items(rows, stamp)),
    "influx": lambda rows, *_: influx(rows),
}
FILES = {
    "newest first": lambda rows, stamp, chance: delimited(records(rows[::-1], stamp), chance),
    "machine by machine": lambda rows, stamp, chance: delimited(
        records(sorted(rows, key=lambda row: row[1]), stamp), chance
    ),
    "sensor by sensor": lambda rows, stamp, chance: delimited(
        sorted(single(rows, stamp), key=lambda row: row["tag"]), chance
    ),
    "gzip": lambda rows, stamp, chance: gzip.compress(delimited(records(rows, stamp), chance)),
    "parquet": lambda rows, *_: parquet(records(rows, lambda moment: moment)),
    "workbook": lambda rows, *_: workbook(
        sheet_of(records(rows, lambda moment: moment.replace(tzinfo=None)))
    ),
}


def expected(rows):
    machines = {machine: [row for row in rows if row[1] == machine] for _, machine, _ in rows}
    return {
        machine: (
            [int(row[0].timestamp()) * 10**9 for row in own],
            {name: [row[2][name] for row in own] for name in own[0][2]},
        )
        for machine, own in machines.items()
    }


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", LIVE | FILES)
def test_a_table_reads_back_the_same(shape, seed):
    chance = random.Random(f"{shape} {seed}")
    rows = invented(chance)
    data, right = (LIVE | FILES)[shape](rows, chance.choice(STAMPS), chance), expected(rows)
    data = data.encode() if isinstance(data, str) else data
    assert streams(read(data, key="machine")) == right
    if len(right) > 1:
        assert streams(read(data)) == right
    if shape in LIVE:
        size, live = chance.choice([97, 1000]), decoder(key="machine")
        assert (
            streams(
                feed(
                    (data[at : at + size] for at in range(0, len(data), size)),
                    through_state=True,
                    key="machine",
                )
            )
            == right
        )
        assert streams(Batch.join([live.document(data), live.finish()])) == right


def test_of_a_workbooks_sheets_the_largest_is_read_unless_one_is_named():
    data = workbook([["unit", "a"], [7, 1e-12]], [["b", "c"], [1.5, True], [2.5, False]])
    assert columns(read(data)) == {"b": [1.5, 2.5], "c": [1, 0]}
    batch = read(data, records="sheet1", key="unit")
    assert (columns(batch), labels(batch.keys)) == ({"a": [1e-12]}, ["7"])
    with pytest.raises(UserError, match="there is no sheet 'x'; there are 'Sheet1', 'Sheet2'"):
        read(data, records="x")


def test_a_baseline_in_place_of_a_table_is_named_as_such():
    with pytest.raises(UserError, match=r"this is a baseline.*--baseline"):
        read(b"bsimon baseline 1\n{}\n\0\0\0")
