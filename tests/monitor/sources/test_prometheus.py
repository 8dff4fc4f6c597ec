"""Against a real Prometheus. A long `delay` puts the source's present anywhere in the stored past."""

import json
import random
import time

import numpy as np
import polars as pl
import pytest
import yaml

from bsimon.monitor.cli import main
from bsimon.monitor.sources.prometheus import api
from tests.support.crashes import OFTEN, Subject, incident, unbroken
from tests.support.decoding import labels
from tests.support.programs import ROOT, free_port, wait_for
from tests.support.prometheus import node_exporter, prometheus, query, scraping, write_history
from tests.support.readings import FLAGS

START = (int(time.time()) // 7200 - 1) * 7200
TABLE = incident().with_columns(pl.col("ts") - 1_700_000_000 + START)
QUERIES = {name: name for name in ("flow", "pressure", "vibration")}
HUSH_BCRYPT = "$2b$04$nb64bOs7n4SQKIUYD6oOnugG3tU/fgN5ajTANwFPGxYuM7CFZutFO"
CLOCK = "vector(time())"
"""A series that has a value at any time, and says which."""


def samples():
    for name in QUERIES:
        for pump, seconds, value in TABLE.select("pump", "ts", name).rows():
            yield f'{name}{{pump="{pump}"}}', seconds, value
    spans = {
        'level{tank="left"}': range(50),
        'level{tank="steady"}': range(2400),
        # Relabelled: for ten seconds, the old series and the new one are both there.
        'level{tank="moved",rack="old"}': range(60),
        'level{tank="moved",rack="new"}': range(50, 2400),
    }
    for series, span in spans.items():
        yield from ((series, START + second, float(second)) for second in span)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """It takes few samples in one query, and a sample does not outlast its second."""
    folder = tmp_path_factory.mktemp("prometheus")
    write_history(folder, samples())
    with prometheus(folder, "--query.max-samples=150", "--query.lookback-delta=500ms") as port:
        yield f"http://127.0.0.1:{port}"


def source(url, queries=QUERIES, at=None, **settings):
    """`at` is the second of the stored past that it takes for the present."""
    delay = 0 if at is None else int(time.time()) - START - at
    return {
        "type": "prometheus",
        "url": url,
        "queries": queries,
        "step": "1s",
        "delay": f"{delay}s",
    } | settings


def config(source, **settings):
    scoring = {"baseline": {"size": 600}, "window": {"size": 100, "step": 20}} | settings
    return yaml.safe_dump({"monitors": [{"name": "pumps", "source": source, **scoring}]}, sort_keys=False)


def seconds_of(reading, key):
    rows = reading.rows
    pairs = zip(labels(rows.keys), rows.times // 10**9 - START, strict=True)
    return [int(second) for own, second in pairs if own == key]


def bsimon(*arguments):
    return main(list(map(str, arguments)))


def test_history_and_then_each_new_step_come_once_and_in_order(url, read):
    reading = read(source(url, {"clock": CLOCK}, history="100s")).wait_for_rows(103)
    reading.stop()
    times = reading.rows.times // 10**9
    assert reading.column("clock") == times.tolist()
    assert set(np.diff(times)) == {1}
    assert times[-1] <= time.time()


def test_a_gap_of_more_points_than_a_query_may_have_is_caught_up(tmp_path, read):
    through = int(time.time()) - 60_000
    position = {"key": [], "through": through, "began": through, "streams": []}
    with prometheus(tmp_path) as port:
        reading = read(source(f"http://127.0.0.1:{port}/api/v1/", {"clock": CLOCK}), position)
        reading.wait_for_rows(60_000).stop()
    assert reading.column("clock")[:60_000] == list(range(through + 1, through + 60_001))
    assert all(up for up, _ in reading.reports[1:])


def test_it_goes_on_where_it_was_when_the_server_is_back(tmp_path, read):
    port = free_port()
    with prometheus(tmp_path, port=port):
        reading = read(source(f"http://127.0.0.1:{port}", {"clock": CLOCK}, history="5s")).wait_for_rows(6)
    rows = len(reading.wait_until_down("connection refused").rows)
    with prometheus(tmp_path, port=port):
        reading.wait_for_rows(rows + 2).stop()
    assert set(np.diff(reading.column("clock"))) == {1}


def test_kills_and_downtime_change_nothing(url, tmp_path):
    def at(second):
        return OFTEN + config(source(url, at=second, key="pump", history="1h"))

    chance = random.Random(1)
    with Subject(tmp_path / "killed", at(700)) as subject:
        for second in (1200, 1700, 2200, 3000):
            subject.daemon.wait_for_metric("bsimon_source_up", 1)
            time.sleep(chance.uniform(0, 0.15))
            subject.daemon.kill()
            subject.config.write_text(at(second))
            subject.start()
        assert subject.outcome(len(TABLE)) == (expected := unbroken(tmp_path / "unbroken", TABLE))
    assert expected["recent"], "the incident raised no alert"


@pytest.mark.parametrize(
    "sizes", [{}, {"baseline": {"size": "10m"}, "window": {"size": "5m"}}], ids=["auto", "timed"]
)
def test_the_first_start_has_scores_from_history_alone(tmp_path, start_daemon, sizes):
    waves = {"one": "sin(vector(time() * 1.3))", "other": "cos(vector(time() * 0.7))"}
    with prometheus(tmp_path) as port:
        settings = source(f"http://127.0.0.1:{port}", waves, step="10s" if sizes else "1h")
        daemon = start_daemon(yaml.safe_dump({"monitors": [{"name": "waves", "source": settings, **sizes}]}))
        daemon.wait_for(lambda: daemon.scrape().value("bsimon_bsi") is not None, "a score")


def test_a_stream_that_left_before_the_first_start_is_not_followed(url, read):
    reading = read(source(url, {"level": "max by (tank) (level)"}, at=100, key="tank", history="1h"))
    reading.wait_for_rows(200).stop()
    assert set(reading.keys) == {"moved", "steady"}


def test_another_key_reads_the_history_again(url, read):
    position = {"key": ["site"], "through": START + 90, "began": START, "streams": []}
    reading = read(source(url, at=100, key="pump", history="1h"), position).wait_for_rows(200)
    assert seconds_of(reading, "a")[:100] == list(range(100))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("level", "several series for 'moved', which differ in 'rack'"),
        ('level{tank="moved"}', "several series for 'moved'"),
        ('level{tank="moved"} * on (tank) level ^ 0', "the query 'level'"),
    ],
    ids=["among others", "alone", "in a join"],
)
def test_series_that_clash_for_a_while_cost_only_those_readings(url, read, expression, words):
    reading = read(source(url, {"level": expression}, at=100, key="tank", history="1h"))
    wait_for(lambda: (reading.position or {}).get("through", 0) >= START + 100)
    reading.wait_until_up().stop()
    assert seconds_of(reading, "moved")[:90] == [*range(50), *range(60, 100)]
    assert any(not up and words in detail for up, detail in reading.reports)
    if expression == "level":
        assert seconds_of(reading, "steady")[:100] == list(range(100))


@pytest.mark.parametrize(
    ("expression", "key", "words"),
    [
        ("rate(flow", "pump", "parse error"),
        ("flow[5m]", "pump", "range vector"),
        ("flw", "pump", "gives no series"),
        ("sum(flow)", "pump", "without the label 'pump'"),
        ("flow", "none", "several series, which differ in 'pump'"),
    ],
)
def test_a_wrong_query_is_named_and_nothing_is_read_until_it_is_mended(url, read, expression, key, words):
    reading = read(source(url, {"mine": expression}, at=100, key=key)).wait_until_down("the query 'mine': ")
    assert words in reading.reports[-1][1]
    assert reading.position is None


def test_names_and_values_are_taken_as_they_are(url, read):
    names = (
        "timestamp",
        "id",
        "value",
        "name",
        "quality",
        "state",
        "host",
        "rssi",
        "wind_direction",
        "n",
        "v",
    )
    queries = dict.fromkeys(names, CLOCK) | {"code": "vector(-9999)", "undefined": "vector(time() % 2) / 0"}
    reading = read(source(url, queries, history="60s")).wait_for_rows(60)
    reading.stop()
    assert reading.rows.keys is None
    assert reading.rows.features == (*names, "code")
    assert all(reading.column(name) == (reading.rows.times // 10**9).tolist() for name in names)
    assert set(reading.column("code")) == {-9999}


def test_several_labels_name_a_stream(url, read):
    labelled = 'label_replace(vector(1), "{}", "{}", "", "")'.format
    expression = "label_replace(" + labelled("disk", r"d \"1\"\né") + ', "host", "007", "", "")'
    reading = read(source(url, {"busy": expression}, key=["host", "disk"], history="1s")).wait_for_rows(1)
    assert reading.keys[0] == '007,d "1"\né'


def test_an_answer_too_large_to_hold_is_asked_for_in_parts(url, read, monkeypatch):
    monkeypatch.setattr(api, "ANSWER_BYTES", 500)
    reading = read(source(url, {"clock": CLOCK}, history="100s")).wait_for_rows(100)
    assert set(np.diff(reading.column("clock"))) == {1}


def test_a_partial_answer_is_waited_out_unless_accepted(tmp_path, read):
    absent = [{"url": f"http://127.0.0.1:{free_port()}/read", "read_recent": True}]
    with prometheus(tmp_path, remote_read=absent) as port:
        settings = source(f"http://127.0.0.1:{port}", {"clock": f"stored or {CLOCK}"}, history="5s")
        assert read(settings).wait_until_down("may lack data").position is None
        read(settings | {"accept_partial": True}).wait_for_rows(5)


def test_a_login_is_sent_and_never_shown(tmp_path, read):
    web = tmp_path / "web.yml"
    web.write_text(json.dumps({"basic_auth_users": {"ann": HUSH_BCRYPT}}))
    with prometheus(tmp_path, f"--web.config.file={web}") as port:
        refused = read(source(f"http://ann:hushed@127.0.0.1:{port}", {"clock": CLOCK})).wait_until_down("401")
        assert "hush" not in str(refused.reports)
        read(source(f"http://ann:hush@127.0.0.1:{port}", {"clock": CLOCK}, history="5s")).wait_for_rows(5)


def test_a_backtest_gives_what_the_same_rows_give_from_a_file(url, tmp_path, capsys):
    (path := tmp_path / "config.yaml").write_text(config(source(url, key="pump")))
    TABLE.write_csv(tmp_path / "rows.csv")
    span = ("--from", START + 10, "--until", START + 2000)
    for name, origin in (("server", ("--config", path)), ("file", (tmp_path / "rows.csv", *FLAGS))):
        outputs = ("--windows", tmp_path / f"{name}.csv", "--alerts", tmp_path / f"{name}.jsonl")
        assert bsimon("replay", *origin, *span, *outputs, "--report", tmp_path / "report.html") == 0
    assert "vibration" in (tmp_path / "server.jsonl").read_text()
    for suffix in ("csv", "jsonl"):
        lines = [
            sorted((tmp_path / f"{name}.{suffix}").read_text().splitlines()) for name in ("server", "file")
        ]
        assert lines[0] == lines[1]

    bsimon("learn", "--config", path, "--from", START, "--until", START + 600, "--out", tmp_path / "b")
    assert "from 2 streams" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("queries", "span", "words"),
    [
        (QUERIES, (), "--from"),
        (QUERIES, ("--from", "2020-01-01", "--until", "2020-01-01 00:01"), "no readings in the span"),
        ({"mine": "rate(flow"}, ("--from", START), "the query 'mine'"),
    ],
)
def test_a_backtest_that_cannot_be_run_says_why(url, tmp_path, capsys, queries, span, words):
    (path := tmp_path / "config.yaml").write_text(config(source(url, queries, key="pump")))
    assert bsimon("replay", "--config", path, *span) == 2
    assert words in capsys.readouterr().err


def test_the_shipped_config_reads_node_exporter(tmp_path, read):
    (monitor,) = yaml.safe_load((ROOT / "configs/prometheus.yaml").read_text())["monitors"]
    with node_exporter() as target, prometheus(tmp_path, **scraping(target, "node")) as port:
        wait_for(lambda: query(port, "count_over_time(node_load1[1m]) > 2"), "three scrapes")
        quick = {"url": f"http://127.0.0.1:{port}", "step": "1s", "delay": "0s", "history": "1s"}
        reading = read(monitor["source"] | quick).wait_for_rows(3)
        reading.stop()
    assert set(reading.keys) == {f"127.0.0.1:{target}"}
    assert set(reading.rows.features) == set(monitor["source"]["queries"])
    assert np.isfinite(reading.rows.values[-1]).all()
    assert 0 < reading.column("memory_used")[-1] < 1
