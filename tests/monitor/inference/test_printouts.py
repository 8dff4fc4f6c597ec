"""Files in titled sections, and what `sar` prints."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import opening
from bsimon.monitor.reading.files import read_frame
from tests.support.decoding import columns, csv_lines, feed, labels, read, rejected, settings, streams, times

START, ROWS = 1_750_000_000, 40
HEAT = np.random.default_rng(0).normal(20, 1, (3, ROWS)).round(2).tolist()


def sections(titles, start=START, later=0, reading="heat", separator=","):
    return "".join(
        f"{title}\n" + csv_lines(["time", reading], enumerate(HEAT[at], start + at * later), separator) + "\n"
        for at, title in enumerate(titles)
    )


def by_stream(batch, feature="heat"):
    return {name: own[feature] for name, (_, own) in streams(batch).items()}


@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize("form", ["Kiln {}", "# Kiln {}", "== Kiln {} ==\n", "Kiln {} 2025-06-15"])
def test_sections_whose_stamps_start_again_are_streams_under_their_titles(form, separator):
    batch = read("Weekly report\n\n" + sections(map(form.format, "123"), separator=separator))
    assert by_stream(batch) == dict(zip(["Kiln 1", "Kiln 2", "Kiln 3"], HEAT, strict=True))
    assert (batch.features, rejected(batch)) == (("heat",), {})


def test_titles_that_say_machine_need_no_stamps_to_clash():
    titles = ["Machine A", "Machine B"]
    assert by_stream(read(sections(titles, later=ROWS))) == dict(zip(titles, HEAT, strict=False))


def test_sections_of_one_value_each_are_sensors():
    assert columns(read(sections(["heat", "flow"], reading="value"))) == {"heat": HEAT[0], "flow": HEAT[1]}


@pytest.mark.parametrize(
    ("text", "given"),
    [
        (sections(["Page 1", "Page 2"], later=ROWS), {}),
        (sections(["Started 2025-06-15 10:00", "Low battery\nStarted 2025-06-16 08:30"], start=0), {}),
        (sections(["Kiln 1", "Kiln 2"]), {"key": "none"}),
        (sections(["Kiln 1", "Kiln 2"]), {"ignore": ["section_title"]}),
    ],
    ids=["pages", "a logger restarts", "no key", "ignored"],
)
def test_other_sections_are_one_stream(text, given):
    batch = read(text, **given)
    assert (batch.keys, batch.features, columns(batch)) == (None, ("heat",), {"heat": HEAT[0] + HEAT[1]})


@pytest.mark.parametrize("size", range(100, 125, 3))
def test_a_second_title_far_down_is_refused_with_the_flag_that_reads_it(monkeypatch, size):
    monkeypatch.setattr(opening, "BLOCK_BYTES", size)
    text = sections("ABC")
    with pytest.raises(UserError, match=r"second title.*--key section_title"):
        read(text)
    assert by_stream(read(text, key="section_title")) == dict(zip("ABC", HEAT, strict=True))


def test_a_whole_table_has_the_titles_as_its_keys(tmp_path):
    (path := tmp_path / "kilns.csv").write_text(sections("AB"))
    assert labels(read_frame(path, *settings()).keys) == ["A"] * ROWS + ["B"] * ROWS


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("every", [1, ROWS])
@pytest.mark.parametrize("clock", ["%I:%M:%S %p", "%H:%M:%S"])
def test_sar_keeps_its_names_its_rows_and_its_afternoon(clock, every, live):
    cpus, lines = ["all", "0", "1"], ["Linux 6.1.0 (kiln) \t06/15/2025 \t_x86_64_\t(2 CPU)\n"]
    for row in range(ROWS):
        stamp = f"{datetime(2025, 6, 15, 11) + timedelta(minutes=10 * row):{clock}}"
        lines += ["\n", f"{stamp}     CPU     %user     %idle\n"] * (row % every == 0)
        lines += [f"{stamp} {cpu:>7} {HEAT[at][row]:9} {row:9}.5\n" for at, cpu in enumerate(cpus)]
    lines += [f"Average: {cpu:>7}     20.00     20.00\n" for cpu in cpus]
    batch = feed(lines, through_state=True) if live else read("".join(lines))
    assert by_stream(batch, "%user") == dict(zip(cpus, HEAT, strict=True))
    assert (batch.features, rejected(batch)) == (("%user", "%idle"), {})
    assert sorted(set(times(batch))) == [(11 * 3600 + 600 * row) * 10**9 for row in range(ROWS)]


@pytest.mark.parametrize(
    ("header", "form", "given"),
    [
        ("site,heat,note", "north,{1},", {}),
        ("time,heat", "Jun 15 10:{0:02},{1}", {"time_format": "%b %d %H:%M"}),
    ],
)
def test_a_row_above_a_repeated_header_is_no_title(header, form, given):
    rows = [form.format(*row) for row in enumerate(HEAT[0])]
    batch = read("\n".join(["Report", header, *rows[:30], header, *rows[30:]]), **given)
    assert (batch.keys, columns(batch)) == (None, {"heat": HEAT[0]})
