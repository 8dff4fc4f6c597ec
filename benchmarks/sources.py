"""Prometheus, Sparkplug B, Telegraf and the Python API, each beside the barest peer. Times are CPU time.

A source is timed from its bytes to rows, without scoring. Its peer only parses the same bytes. The Python API
also scores, and its peer is River's job in `speed`. `backtest` needs `prometheus` and `promtool`.
"""

import asyncio
import json
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlencode

import click
import numpy as np
import polars as pl

import bsimon
from benchmarks.doors import replay
from benchmarks.engines import batch
from benchmarks.report import chosen, print_hardware, print_table
from benchmarks.shapes import in_turn
from benchmarks.speed import river_rounds, spread, timed
from benchmarks.workload import PLANT, STEP, WINDOW, learn_plant
from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.formats.sparkplug_payload import Payload
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.sources.prometheus.api import Api
from bsimon.monitor.sources.prometheus.history import RangeReader
from bsimon.monitor.sources.prometheus.rows import messages_of
from bsimon.monitor.state.baseline_file import BASELINE_FILE
from bsimon.river import Detector
from tests.support.daemon import request
from tests.support.decoding import decoder
from tests.support.prometheus import prometheus, write_history
from tests.support.sparkplug import BOOLEAN, DOUBLE, FLOAT, INT32, message, metric

Pairs = Generator[tuple[float, float], None, None]
"""The seconds of bsimon and of the peer for each unit of work, measured anew whenever it is asked."""
Cases = dict[str, Pairs]

_START = 1_700_000_040
_QUERIES = 8
_FLUSH_LINES = 1_000
_MEASUREMENTS = [
    *((f"cpu,cpu=cpu{core}", 10) for core in range(4)),
    *((f"disk,device=sd{letter}1,fstype=ext4", 7) for letter in "ab"),
    ("net,interface=eth0", 8),
    ("mem", 30),
    ("system", 5),
    ("processes", 10),
]
"""Of each host: a measurement with its tags, and how many fields it has."""


def rows_in(batches: Sequence[Batch]) -> int:
    assert not (bad := [each for own in batches for each in own.rejections]), bad
    return sum(len(part) for own in batches for part in (own, *own.others))


def parse_answer(body: bytes) -> list[list[float]]:
    return [[float(value) for _, value in series["values"]] for series in json.loads(body)["data"]["result"]]


def range_answers(seed: int, streams: int, steps: int, calls: int) -> Pairs:
    """For each reading. A call asks each query for `steps` steps. Answers come from memory."""
    queries = {f"reading_{number}": f"query_{number}" for number in range(_QUERIES)}
    source = PrometheusSource(type="prometheus", url="http://127.0.0.1", queries=queries, key=("instance",))
    settings, random = source.implied_settings(ScoringConfig()), np.random.default_rng(seed)
    live, bodies = Decoder(settings["format"], settings["fields"]), {}

    def answer(first: int) -> bytes:
        times = range(first, first + steps * source.step, source.step)
        result = [
            {
                "metric": {"instance": f"node-{stream}:9100", "job": "node"},
                "values": list(zip(times, map(repr, values), strict=True)),
            }
            for stream, values in enumerate(random.lognormal(size=(streams, steps)).tolist())
        ]
        content = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        return json.dumps(content, separators=(",", ":")).encode()

    async def post(_: Api, endpoint: str, form: dict[str, str]) -> bytes:
        return bodies[form["query"], int(form["start"])]

    def read(first: int) -> Batch:
        last = first + (steps - 1) * source.step
        piece = runner.run(reader._piece(first, last, last))
        return live.messages(messages_of(piece.rows).payloads)

    reader, starts = RangeReader(source, Api(source, None)), count(_START, steps * source.step)
    while True:
        firsts = list(islice(starts, calls))
        bodies = {(query, first): answer(first) for first in firsts for query in queries.values()}
        with patch.object(Api, "_post", post), asyncio.Runner() as runner:
            seconds, batches = timed(read, firsts)
        assert rows_in(batches) == streams * steps * calls
        readings = streams * steps * calls * _QUERIES
        yield seconds / readings, timed(parse_answer, bodies.values())[0] / readings


def backtests(seed: int, streams: int, steps: int) -> Pairs:
    """For each reading. All of `replay --config` on a real server, whose own time is not counted.

    It learns and scores too, and reads the same span in every round. The peer fetches and parses the answers.
    """
    queries, random = [f"reading_{number}" for number in range(_QUERIES)], np.random.default_rng(seed)
    times, readings = range(_START, _START + steps), streams * steps * _QUERIES
    samples = (
        (f'{query}{{instance="node-{stream}"}}', time, value)
        for query in queries
        for stream in range(streams)
        for time, value in zip(times, random.lognormal(size=steps).tolist(), strict=True)
    )

    def fetch(query: str) -> None:
        form = urlencode({"query": query, "start": times[0], "end": times[-1], "step": 1})
        assert np.shape(parse_answer(request(port, "GET", f"/api/v1/query_range?{form}").body))[1] == steps

    with TemporaryDirectory() as folder:
        write_history(Path(folder), samples)
        with prometheus(Path(folder), "--storage.tsdb.retention.time=100y") as port:
            source = {
                "type": "prometheus",
                "url": f"http://127.0.0.1:{port}",
                "step": "1s",
                "key": "instance",
            }
            source["queries"] = {query: query for query in queries}
            config = Path(folder, "config.yaml")
            config.write_text(json.dumps({"monitors": [{"name": "nodes", "source": source}]}))
            flags = ("--config", config, "--from", times.start, "--until", times.stop)
            while True:
                seconds, _ = timed(lambda flags: replay(*flags), [flags])
                yield seconds / readings, timed(fetch, queries)[0] / readings


def sparkplug_messages(seed: int, devices: int, size: int, calls: int) -> Pairs:
    """For each message. A call takes `size` of them, and each has the 8 of 20 metrics that have changed."""
    live, random = decoder(type="sparkplug"), np.random.default_rng(seed)
    types = [FLOAT] * 10 + [DOUBLE] * 4 + [INT32] * 4 + [BOOLEAN] * 2
    casts = {FLOAT: float, DOUBLE: float, INT32: int, BOOLEAN: lambda value: bool(value > 0)}
    streams = [f"plant/gateway-{device // 10}/press-{device}" for device in range(devices)]

    def sent(number: int) -> tuple[str, bytes]:
        time, is_birth = 1_000 * _START + 1_000 * number // devices, number < devices
        places = range(len(types)) if is_birth else sorted(random.permutation(len(types))[:8].tolist())
        metrics = [
            metric(
                f"Inputs/Sensor {place}" if is_birth else None,
                casts[types[place]](random.normal(0, 100)),
                number % devices * len(types) + place,
                types[place],
                time,
            )
            for place in places
        ]
        return message("DBIRTH" if is_birth else "DDATA", streams[number % devices], time, *metrics)

    def read(part: tuple[Sequence[str], Sequence[bytes]]) -> Batch:
        topics, payloads = part
        return live.messages(payloads, topics, None, [_START * 10**9] * len(topics))

    def parse(part: tuple[Sequence[str], Sequence[bytes]]) -> None:
        for payload in map(Payload.FromString, part[1]):
            [(own.alias, own.timestamp, getattr(own, own.WhichOneof("value"))) for own in payload.metrics]

    messages = map(sent, count())
    while True:
        parts = [tuple(zip(*islice(messages, size), strict=True)) for _ in range(calls)]
        seconds, batches = timed(read, parts)
        assert rows_in(batches) == size * calls
        yield seconds / (size * calls), timed(parse, parts)[0] / (size * calls)


def telegraf_flushes(seed: int, hosts: int, calls: int) -> Pairs:
    """For each line. Half the fields are whole numbers, and a flush ends wherever it is full."""
    live, random = decoder(key="host"), np.random.default_rng(seed)

    def line(series: str, width: int, host: int, second: int) -> str:
        fields = ",".join(
            f"field_{place}={int(1e6 * value)}i" if place % 2 else f"field_{place}={value!r}"
            for place, value in enumerate(random.lognormal(size=width).tolist())
        )
        return f"{series},host=server-{host} {fields} {second * 10**9}\n"

    def parse(body: bytes) -> None:
        table = pl.read_csv(body, has_header=False, separator=" ", new_columns=["series", "field", "time"])
        fields = table.lazy().with_columns(pl.col("field").str.split(",")).explode("field")
        named = fields.with_columns(pl.col("field").str.split_exact("=", 1)).unnest("field")
        named.with_columns(pl.col("field_1").str.strip_suffix("i").cast(pl.Float64)).collect()

    lines = (
        line(series, width, host, second)
        for second in count(_START, 10)
        for host in range(hosts)
        for series, width in _MEASUREMENTS
    )
    while True:
        bodies = ["".join(islice(lines, _FLUSH_LINES)).encode() for _ in range(calls)]
        seconds, batches = timed(live.document, bodies)
        size = calls * _FLUSH_LINES
        assert rows_in(batches) >= size // len(_MEASUREMENTS) - hosts  # Each host's last row is still open.
        yield seconds / size, timed(parse, bodies)[0] / size


def python_rows(seed: int, size: int, calls: int, start: Callable[..., Callable[[Any], object]]) -> Pairs:
    """For each row. A call takes a Polars frame of `size` rows, or one record."""
    with TemporaryDirectory() as folder:
        BASELINE_FILE.save(learn_plant(), path := Path(folder, "baseline"))
        feed = start(baseline=path, window=WINDOW, step=STEP)
    for machine in count(2 + seed):
        values, labels = replace(PLANT, machine=machine).run(max(size * calls, 2 * WINDOW))
        table = pl.DataFrame(values, list(batch(values).features), orient="row")
        if machine == 2 + seed:  # A window must be full before any is scored.
            timed(feed, table[-WINDOW:].to_dicts() if size == 1 else [table[-WINDOW:]])
        table = table[: size * calls]
        seconds, _ = timed(feed, table.to_dicts() if size == 1 else list(table.iter_slices(size)))
        points = (values - values.mean(axis=0)) / values.std(axis=0)
        yield seconds / len(table), next(river_rounds(points, labels))


def updating(**options: Any) -> Callable[[Any], object]:
    monitor = bsimon.Monitor(**options)
    return lambda rows: monitor.update([rows] if isinstance(rows, dict) else rows)


def learning(**options: Any) -> Callable[[Any], object]:
    return Detector(**options).learn_one


def scoring_and_learning(**options: Any) -> Callable[[Any], object]:
    detector = Detector(**options)
    return lambda record: (detector.score_one(record), detector.learn_one(record))


def polling(seed: int) -> Cases:
    return {
        "A reading from Prometheus: a step of 20 streams": range_answers(seed, 20, 1, 20),
        "A reading from Prometheus: 500 steps of 100 streams": range_answers(seed, 100, 500, 1),
    }


def backtest(seed: int) -> Cases:
    return {"A reading in `replay --config`: 10,000 steps of 10 streams": backtests(seed, 10, 10_000)}


def sparkplug(seed: int) -> Cases:
    return {
        "A Sparkplug message: 10 at once, of 5 devices": sparkplug_messages(seed, 5, 10, 100),
        "A Sparkplug message: 5,000 at once, of 200 devices": sparkplug_messages(seed, 200, 5_000, 2),
    }


def telegraf(seed: int) -> Cases:
    return {
        f"A line from Telegraf: flushes of {_FLUSH_LINES:,}, of {hosts} hosts": telegraf_flushes(
            seed, hosts, 20
        )
        for hosts in (5, 500)
    }


def api(seed: int) -> Cases:
    return {
        "A row for `Monitor.update`: one record": python_rows(seed, 1, STEP, updating),
        "A row for `Monitor.update`: frames of 100": python_rows(seed, 100, 200, updating),
        "A row for `Monitor.update`: frames of 10,000": python_rows(seed, 10_000, 20, updating),
        "A record for `Detector.learn_one`": python_rows(seed, 1, 16_384, learning),
        "A record for `score_one`, then `learn_one`": python_rows(seed, 1, 2 * STEP, scoring_and_learning),
    }


TRIALS = {
    "prometheus": polling,
    "backtest": backtest,
    "sparkplug": sparkplug,
    "telegraf": telegraf,
    "api": api,
}


def compared(name: str, pairs: Pairs, rounds: int) -> tuple[str, ...]:
    with closing(pairs):
        own, bare = 1e6 * in_turn([pairs], rounds)[0].T
    return name, spread(own, ",.2f"), spread(bare, ",.2f"), spread(own / bare, ".2f")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--only", type=click.Choice(list(TRIALS)), multiple=True)
@click.option("--seed", default=1_000, help="Of the readings.")
@click.option("--rounds", default=5, help="Each figure is their median, with their range.")
def main(only: tuple[str, ...], seed: int, rounds: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cases = (case for name in chosen(TRIALS, only) for case in TRIALS[name](seed).items())
    print_table(
        ("Work", "bsimon, µs", "Peer, µs", "Times as long"), (compared(*own, rounds) for own in cases)
    )
    print_hardware()


if __name__ == "__main__":
    main()
