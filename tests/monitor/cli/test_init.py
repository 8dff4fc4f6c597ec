"""`bsimon init`: whatever the sample, the config that it prints is valid and runs."""

import csv
import gzip

import numpy as np
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.cli import main
from bsimon.monitor.config.load import load_config
from bsimon.monitor.config.scoring import BaselineConfig
from bsimon.monitor.reading import read_file
from tests.monitor.inference.test_records import MESSAGES
from tests.support.decoding import content, csv_lines, json_lines, read
from tests.support.programs import run_bsimon

ROWS = 300
START = 1_700_000_000
FLOW, HEAD = np.random.default_rng(0).normal(10, 1, (2, ROWS)).round(3)
PLAIN = {"ts": START + np.arange(ROWS), "flow": FLOW, "head": HEAD}


def write(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """The text and the monitor of a config that was made in one folder and saved in another."""
    monkeypatch.chdir(tmp_path)
    saved = tmp_path / "elsewhere" / "config.yaml"
    saved.parent.mkdir()

    def run(sample, *flags):
        assert main(["init", sample.name, *flags]) == 0
        saved.write_text(text := capsys.readouterr().out, encoding="utf-8")
        return text, load_config(saved).monitors[0]

    return run


def test_it_says_what_it_inferred(init, tmp_path):
    text, monitor = init(sample := write(tmp_path / "pump 7.csv", PLAIN | {"note": ["ok"] * ROWS}))
    assert (monitor.name, monitor.source.path, monitor.fields.time) == ("pump-7", sample, "ts")
    assert (monitor.fields.key, monitor.fields.state, monitor.baseline.size.length) == (None, None, 100)
    assert "Readings to watch: 'flow', 'head'." in text
    assert "Left out 'note'" in text


def test_a_long_sample_keeps_the_default_baseline_that_replay_takes(init, tmp_path):
    readings = np.random.default_rng(0).normal(10, 1, (2, 6_000)).round(3)
    _, monitor = init(write(tmp_path / "a.csv", dict(zip(("flow", "head"), readings, strict=True))))
    assert monitor.baseline == BaselineConfig(size="auto")


def test_a_packed_sample_is_named_without_its_endings(init, tmp_path):
    packed = tmp_path / "pump.csv.gz"
    packed.write_bytes(gzip.compress(write(tmp_path / "a.csv", PLAIN).read_bytes()))
    assert init(packed)[1].name == "pump"


def test_the_daemon_learns_and_scores_under_it(init, tmp_path, start_daemon):
    machines = {"ts": START + np.arange(ROWS) // 2, "where": ["north", "south"] * (ROWS // 2)}
    text, monitor = init(write(tmp_path / "a.csv", PLAIN | machines))
    assert (monitor.fields.key, monitor.baseline.size.length) == ("where", 50)
    daemon = start_daemon(text)
    daemon.wait_for(lambda: len(daemon.scrape().select("bsimon_drift")) == 2)


@pytest.mark.parametrize(
    "name",
    ["a: b", "# c", "${HOME}", "$${x}", "${open", "no", "null", "007", "[x], y", "'\"\\", "*é\x7f", "!x"],
)
def test_any_name_stays_text(init, tmp_path, name):
    columns = PLAIN | {name: ["a", "b"] * (ROWS // 2), f"{name} too": FLOW}
    sample = write(tmp_path / f"{name}\nlisten: x.csv", columns)
    _, monitor = init(sample, "--key", name)
    assert (monitor.fields.key, monitor.source.path) == (name, sample)


def test_flags_are_kept_and_not_overruled(init, tmp_path):
    sample = write(tmp_path / "a.csv", PLAIN | {"mode": ["idle", "run"] * (ROWS // 2)})
    assert init(sample)[1].fields.state == "mode"
    flags = ("--time", "none", "--ignore", "mode,ts", "--header", "yes", "--separator", ",")
    _, monitor = init(sample, *flags)
    assert (monitor.fields.time, monitor.fields.state, monitor.fields.ignore) == (
        "none",
        None,
        ("mode", "ts"),
    )
    assert (monitor.format.header, monitor.format.separator) == (True, ",")


SHAPES = {
    **{name: json_lines(messages) for name, messages in MESSAGES.items()},
    "units, codes and a time in parts": csv_lines(
        ["Date", "Hour", "power", "heat"],
        [
            (f"{13 + row // 24}/01/2025", row % 24, f"{value} kW", value if row % 9 else 65535)
            for row, value in enumerate(FLOW)
        ],
        ";",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_printed_settings_read_the_sample_as_inference_does(init, tmp_path, shape):
    (sample := tmp_path / "sample").write_text(SHAPES[shape])
    _, monitor = init(sample)
    assert monitor.fields.time
    assert content(Batch.join(list(read_file(sample, monitor.format, monitor.fields)))) == content(
        read(SHAPES[shape])
    )


def test_a_count_that_starts_again_shows_the_key(init, tmp_path):
    rows = np.arange(ROWS)
    assert init(write(tmp_path / "a.csv", {"a": rows // 60, "b": rows % 60, "c": FLOW}))[1].fields.key == "a"


def test_a_stepped_reading_is_neither_key_nor_state(init, tmp_path):
    _, monitor = init(write(tmp_path / "a.csv", PLAIN | {"pump speed": np.arange(ROWS) // 60}))
    assert (monitor.fields.key, monitor.fields.state) == (None, None)


@pytest.mark.parametrize("kind", ["packed", "newest first"])
def test_a_file_that_cannot_be_followed_becomes_the_baseline(init, tmp_path, kind):
    step = -1 if kind == "newest first" else 1
    sample = write(tmp_path / "a.csv", {name: column[::step] for name, column in PLAIN.items()})
    if kind == "packed":
        sample.write_bytes(gzip.compress(sample.read_bytes()))
    _, monitor = init(sample)
    assert (monitor.source.type, monitor.baseline.file) == ("http", sample)


def test_a_sample_on_standard_input_gives_that_source(tmp_path):
    result = run_bsimon("init", "-", input=write(tmp_path / "a.csv", PLAIN).read_text())
    assert "source: {type: stdin}" in result.stdout


@pytest.mark.parametrize("content", [None, "", "a,b\n", "a,b\nx,y\nz,w\n"])
def test_a_useless_sample_gets_one_message(tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "a.csv").write_text(content)
    assert main(["init", str(tmp_path / "a.csv")]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
