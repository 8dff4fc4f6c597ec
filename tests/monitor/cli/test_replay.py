import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from bsimon.core.simulation import Fault
from bsimon.monitor.cli import main
from tests.support.engines import SECOND, engine, feed, readings, seconds, windows, write_table

VALUES = readings(3000, faults=(Fault("position", start=2500, feature=3, size=8),))
TIMES = seconds(3000) // SECOND
SPANS = ("--window", 200, "--step", 50)


@pytest.fixture
def bsimon(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder with `plant.csv` and `healthy.csv`; gives its output and its log."""
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "plant.csv", VALUES, time=TIMES)
    write_table(tmp_path / "healthy.csv", readings(1500, machine=9))

    def run(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert returned == status, captured.err
        return captured

    return run


def scores(bsimon, *arguments):
    return list(csv.DictReader(io.StringIO(bsimon("replay", *arguments, "--windows", "-").out)))


def test_with_no_flags_it_says_what_it_chose_and_prints_the_alert(bsimon):
    out, err = bsimon("replay", "plant.csv")
    assert "first 1,000 rows" in err
    assert "window" in err
    assert out.startswith("FIRING")
    assert "vibration" in out


def test_windows_are_the_engines_at_full_precision(bsimon):
    table = scores(bsimon, "plant.csv", "--baseline", 600, *SPANS)
    expected = windows(feed(engine(), VALUES, times=seconds(3000)))
    for name in ("row", "bsi", "bsi_radius", "dbi", "drift", "alerting"):
        assert [float(row[name]) for row in table] == expected[name].tolist()
    assert (table[0]["stream"], table[0]["time"]) == ("", "2023-11-14T22:24:49Z")


def test_what_is_undefined_is_an_empty_cell(bsimon):
    first = scores(bsimon, "healthy.csv", "--baseline", "healthy.csv", "--window", 100, "--step", 1)[0]
    assert (first["row"], first["time"], first["dbi"]) == ("1", "", "")


def test_alerts_alone_go_to_standard_output(bsimon):
    lines = bsimon("replay", "plant.csv", "--alerts", "-").out.splitlines()
    first, *_ = map(json.loads, lines)
    assert (first["status"], first["causes"][0]["feature"]) == ("firing", "vibration")
    assert first["row"] > 2500


def test_standard_input_gives_what_the_file_gives(bsimon, tmp_path):
    command = [sys.executable, "-m", "bsimon", "replay", "-", "--windows", "-"]
    piped = subprocess.run(
        command, input=(tmp_path / "plant.csv").read_bytes(), capture_output=True, check=True
    )
    assert piped.stdout.decode() == bsimon("replay", "plant.csv", "--windows", "-").out


def test_a_key_is_never_a_formula(bsimon, tmp_path):
    write_table(tmp_path / "fleet.csv", VALUES[:200], pump=["=1+1", "+x", "-7", "plain"] * 50)
    table = scores(bsimon, "fleet.csv", "--key", "pump", "--baseline", "healthy.csv", *SPANS)
    assert [row["stream"] for row in table] == ["'=1+1", "'+x", "-7", "plain"]


def test_files_continue_one_another_even_if_their_times_overlap(bsimon):
    table = scores(bsimon, "plant.csv", "plant.csv", "--baseline", 600, "--window", "3m", "--step", "1m")
    assert [int(row["row"]) for row in table] == list(range(660, 6000, 60))


def test_a_learned_baseline_scores_as_its_table_does(bsimon):
    bsimon("learn", "healthy.csv", "--out", "b")
    from_table = scores(bsimon, "plant.csv", "--time", "time", "--baseline", "healthy.csv", *SPANS)
    assert scores(bsimon, "plant.csv", "--baseline", "b", *SPANS) == from_table


def test_learn_keeps_its_settings_and_flags_override_them(bsimon):
    bsimon("learn", "healthy.csv", "--out", "b", "--window", 300, "--step", 70, "--regimes", 3)
    assert scores(bsimon, "plant.csv", "--baseline", "b")[0]["row"] == "70"
    changes = ("--regimes", 2, "--scale", "none", "--ignore", "flow", *SPANS)
    stored, table = (scores(bsimon, "plant.csv", "--baseline", b, *changes) for b in ("b", "healthy.csv"))
    assert stored == table


def test_learn_takes_the_start_of_each_stream(bsimon, tmp_path):
    write_table(tmp_path / "fleet.csv", VALUES, pump=np.arange(3000) % 3)
    out = bsimon("learn", "fleet.csv", "--key", "pump", "--baseline", 200, "--out", "b").out
    assert "from 3 streams: a baseline of 600 rows" in out


def test_flags_override_a_config(bsimon, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "monitors:\n"
        "- {name: a, source: {type: http}, baseline: {size: 700}, window: {size: 200, step: 50}}\n"
        "- {name: b, source: {type: http}}\n"
    )
    assert (
        scores(bsimon, "plant.csv", "--config", "c.yaml", "--monitor", "a", "--step", 20)[0]["row"] == "720"
    )
    assert "--monitor: a, b" in bsimon("replay", "plant.csv", "--config", "c.yaml", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay absent.csv", "cannot read absent.csv"),
        ("replay plant.csv --windows ./plant.csv", "is an input"),
        ("replay plant.csv --baseline healthy.csv --alerts healthy.csv", "is an input"),
        ("learn plant.csv --out plant.csv", "is an input"),
        ("replay plant.csv --windows - --alerts -", "cannot both"),
        ("replay plant.csv --windows no/where.csv", "no such folder"),
        ("replay plant.csv --baseline lots", "--baseline"),
        ("replay plant.csv --baseline 9", "--baseline: a baseline needs at least 10 rows"),
        ("replay plant.csv --window 0", "--window"),
        ("replay plant.csv --window 10 --step 20", "longer than the window"),
        ("replay plant.csv --false-alarm-rate 2", "--false-alarm-rate"),
        ("replay plant.csv --baseline 5000", "has 3,000 of the 5,000 rows"),
        ("replay plant.csv --baseline 2990 --window 200 --step 50", "shorter --step"),
        ("replay plant.csv --baseline 100 --regimes 500", "too short for 500 regimes.)\n"),
        ("replay healthy.csv --window 10m", "needs a time column"),
        ("learn healthy.csv --baseline 1h --out b", "needs a time column"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(bsimon, arguments, message):
    assert message in bsimon(*arguments.split(), status=2).err


def test_a_failed_run_keeps_an_earlier_result(bsimon, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    bsimon("replay", "plant.csv", "--baseline", 5000, "--windows", "out.csv", status=2)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_later_file_may_spell_its_header_in_another_case(bsimon, tmp_path):
    header, rows = (tmp_path / "healthy.csv").read_text().split("\n", 1)
    (tmp_path / "loud.csv").write_text(f"{header.upper()}\n{rows}")
    flags = ("--baseline", 600, *SPANS)
    assert scores(bsimon, "healthy.csv", "loud.csv", *flags) == scores(
        bsimon, "healthy.csv", "healthy.csv", *flags
    )


def test_a_later_file_of_other_sensors_is_refused(bsimon, tmp_path):
    (tmp_path / "other.csv").write_text("x,y\n1.5,2\n2.5,1\n")
    assert "other.csv has the features x, y" in bsimon("replay", "healthy.csv", "other.csv", status=2).err


def test_given_states_come_with_the_baselines_timescales(bsimon, tmp_path):
    # Each state is left once in ten steps: -1 / ln 0.8 = 4.481.
    (tmp_path / "states.csv").write_text("state\n" + "".join(f"{row // 10 % 2}\n" for row in range(1001)))
    note = "implied timescales of the baseline at lag 1, in rows: 4.481\n"
    assert note in bsimon("learn", "states.csv", "--out", "saved").err
    assert note in bsimon("replay", "states.csv", "--baseline", "saved", "--state", "state").err
    assert note in bsimon("replay", "states.csv", "--baseline", 601).err
    assert "at lag 2" in bsimon("replay", "states.csv", "--baseline", 601, "--lag", 2).err


@pytest.mark.parametrize("baseline", ["healthy.csv", "saved"])
@pytest.mark.parametrize(
    "header", [(" FLOW", "Pressure ", "CURRENT", "Vibration"), ("flow", "pressure", "current", "Vibration")]
)
def test_a_header_in_another_letter_case_matches_the_baseline(bsimon, tmp_path, baseline, header):
    bsimon("learn", "healthy.csv", "--out", "saved", *SPANS)
    write_table(tmp_path / "other.csv", VALUES, header, time=TIMES)
    other, plain = (
        scores(bsimon, f"{name}.csv", "--baseline", baseline, *SPANS) for name in ("other", "plant")
    )
    assert plain
    assert other == plain


def test_a_column_that_names_the_machine_is_used_and_one_that_may_is_pointed_out(bsimon, tmp_path):
    write_table(tmp_path / "pumps.csv", VALUES, pump=["a", "b"] * 1500)
    assert "a stream for each value of 'pump'" in bsimon("replay", "pumps.csv").err
    write_table(tmp_path / "pumps.csv", VALUES, pump=["a"] * 1500 + ["b"] * 1500)
    assert "'pump' tells several apart, use --key" in bsimon("replay", "pumps.csv").err
    assert "--key" not in bsimon("replay", "pumps.csv", "--key", "pump").err
