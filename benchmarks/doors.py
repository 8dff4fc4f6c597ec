"""The speed of `replay` and of the daemon, beside Polars decoding the same bytes. Linux only.

Polars is told the types, leaves the times as text, and has as many threads as bsimon. Beside posts it also
writes and syncs each body. Runs are interleaved, and each side's best counts.
"""

import http.client
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.processes import cpu_seconds, megabytes
from benchmarks.report import chosen, percent, print_table
from benchmarks.workload import PLANT, STEP, WINDOW
from tests.support.crashes import Subject
from tests.support.programs import BSIMON, run_bsimon

STREAMS = 10
BODY_ROWS = 25_000
SENDERS = 4
REST_SECONDS = 6
RATE_COLUMNS = ("Door", "Target", "Polars, M rows/s", "bsimon", "Share", "Share by CPU time")
Cost = tuple[float, float]
"""Seconds on the clock, and on all cores together."""


@dataclass(frozen=True)
class Input:
    format: str
    is_keyed: bool

    def __str__(self) -> str:
        return f"{self.format}, {'with ISO times and a key' if self.is_keyed else 'readings alone'}"

    def table(self, values: np.ndarray) -> pl.DataFrame:
        """With keys, each stream is one stretch of the recording, and they are interleaved."""
        if not self.is_keyed:
            return pl.DataFrame(values, schema=PLANT.names, orient="row")
        row, stream = np.divmod(np.arange(len(values)), STREAMS)
        mixed = pl.DataFrame(values[stream * (len(values) // STREAMS) + row], PLANT.names, orient="row")
        times = pl.from_epoch(pl.Series(1_700_000_000 + row)).dt.strftime("%FT%TZ")
        return pl.DataFrame({"ts": times, "pump": "pump-" + pl.Series(stream).cast(str)}).hstack(mixed)

    def encode(self, table: pl.DataFrame) -> bytes:
        return (table.write_csv() if self.format == "CSV" else table.write_ndjson()).encode()

    def decode(self, *sources: bytes | Path) -> None:
        schema = {"ts": pl.String, "pump": pl.String} if self.is_keyed else {}
        read = pl.read_csv if self.format == "CSV" else pl.read_ndjson
        for source in sources:
            read(source, schema=schema | dict.fromkeys(PLANT.names, pl.Float64))

    def config(self) -> str:
        return (
            "monitors: [{name: pumps, source: {type: http}, baseline: {file: ../healthy.baseline}, "
            f"fields: {'{time: ts, key: pump}' if self.is_keyed else '{}'}, "
            f"window: {{size: {WINDOW}, step: {STEP}}}}}]"
        )


PLAIN = Input("CSV", False)
INPUTS = [Input(format, is_keyed) for format in ("JSON Lines", "CSV") for is_keyed in (True, False)]


def cost(job: Callable[[], object], cpu: Callable[[], float] = time.process_time) -> Cost:
    began = time.perf_counter(), cpu()
    job()
    return time.perf_counter() - began[0], cpu() - began[1]


def compared(door: str, target: int, rows: int, bare: np.ndarray, own: np.ndarray) -> tuple[str, ...]:
    rates = (f"{rows / seconds / 1e6:.2f}" for seconds in (bare[0], own[0]))
    return door, f"{target} %", *rates, *(percent(share, 0) for share in bare / own)


def replay(*arguments: object) -> None:
    """In this process, where all is loaded after the first time."""
    from click.testing import CliRunner

    from bsimon.monitor.cli.replay import command

    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def replays(folder: Path, values: np.ndarray, repeats: int) -> Iterator[tuple[str, ...]]:
    """Fitting a model to the baseline is start-up too, so the cost of a short file is taken off."""
    whole, short, few = folder / "whole.txt", folder / "short.txt", STREAMS * WINDOW
    for input in INPUTS:
        table = input.table(values)
        whole.write_bytes(input.encode(table))
        short.write_bytes(input.encode(table[:few]))
        flags = ["--baseline", folder / "healthy.baseline", "--window", WINDOW, "--step", STEP]
        flags += ["--time", "ts", "--key", "pump"] if input.is_keyed else []
        jobs = [partial(input.decode, whole), *(partial(replay, path, *flags) for path in (whole, short))]
        bare, own, start_up = np.min([list(map(cost, jobs)) for _ in range(repeats)], axis=0)
        own = (own - start_up) * len(table) / (len(table) - few)
        yield compared(f"`replay` of {input}", 40 if input.format == "CSV" else 60, len(table), bare, own)


def post_all(subject: Subject, bodies: list[bytes], senders: int = SENDERS) -> None:
    def send(own: list[bytes]) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", subject.daemon.port)
        for body in own:
            connection.request("POST", "/ingest/pumps", body, {"Prefer": "wait=600"})
            answer = connection.getresponse().read()
            assert b'"rejected":0' in answer, answer
        connection.close()

    with ThreadPoolExecutor(senders) as threads:
        list(threads.map(send, [bodies[first::senders] for first in range(senders)]))


def decode_and_store(input: Input, bodies: list[bytes], path: Path) -> None:
    """The least that any durable receiver must do."""
    with path.open("wb", buffering=0) as file:
        for body in bodies:
            file.write(body)
            os.fsync(file.fileno())
            input.decode(body)


def posts(folder: Path, values: np.ndarray, repeats: int) -> Iterator[tuple[str, ...]]:
    for number, input in enumerate(INPUTS):
        bodies = [input.encode(part) for part in input.table(values).iter_slices(BODY_ROWS)]
        with Subject(folder / f"posts-{number}", input.config()) as subject:
            cpu = partial(cpu_seconds, subject.daemon.process.pid)
            post_all(subject, bodies[:2])
            bare, posting = partial(decode_and_store, input, bodies), partial(post_all, subject, bodies)
            costs = [
                (cost(partial(bare, subject.folder / f"bare-{n}")), cost(posting, cpu))
                for n in range(repeats)
            ]
        yield compared(f"Durable posts of {input}", 60, len(values), *np.min(costs, axis=0))


def answers(folder: Path, values: np.ndarray, repeats: int) -> Iterator[tuple[str, ...]]:
    input = Input("JSON Lines", False)
    with Subject(folder / "answers", input.config()) as subject:
        daemon, table = subject.daemon, input.table(values[: WINDOW + 300 * STEP])
        post_all(subject, [input.encode(table[:WINDOW])])
        delays, shown = [], set()
        for step in table[WINDOW:].iter_slices(STEP):
            daemon.post("/ingest/pumps", input.encode(step[:-1]))
            closing, began = input.encode(step[-1]), time.perf_counter()
            daemon.post("/ingest/pumps", closing)
            scrape = daemon.get("/metrics").body
            delays.append(1000 * (time.perf_counter() - began))
            shown.add(scrape.partition(b"\nbsimon_bsi{")[2].partition(b"\n")[0])
        assert len(shown) == len(delays), "a scrape did not show the window that had closed"
        figures = f"{np.median(delays):.1f} ms, {np.percentile(delays, 99):.1f} ms"
        yield "From posting a row that closes a window to a scrape of it: median, p99", "50 ms", figures

        rows = input.encode(table[:3200]).splitlines()
        for senders, bodies in ((1, rows[:400]), (32, rows)):
            seconds = cost(partial(post_all, subject, bodies, senders))[0]
            yield f"Durable posts of one row, {senders} at once", "", f"{len(bodies) / seconds:,.0f} a second"

        time.sleep(REST_SECONDS)
        seconds, busy = cost(partial(time.sleep, REST_SECONDS), partial(cpu_seconds, daemon.process.pid))
        resident, own = (megabytes(daemon.process.pid, field) for field in ("VmRSS", "RssAnon"))
        figures = f"{percent(busy / seconds)}, {resident:.0f} MB ({own:.0f} MB without mapped files)"
        yield "Idle, with one stream: share of a core, resident memory", "1 %, 250 MB", figures

        def ready() -> float:
            subject.daemon.stop()
            return cost(subject.start)[0]

        yield (
            "From launch to ready, with stored state",
            "3 s",
            f"{min(ready() for _ in range(repeats)):.2f} s",
        )
    for words in (("--help",), ("check", subject.config)):
        run = partial(subprocess.run, [*BSIMON, *words], check=True, capture_output=True)
        yield f"`bsimon {words[0]}`", "0.5 s", f"{min(cost(run)[0] for _ in range(repeats)):.2f} s"


PARTS = {"replay": replays, "posts": posts, "answers": answers}


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(min=200_000), default=600_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True)
def main(rows: int, repeats: int, only: tuple[str, ...]) -> None:
    values = PLANT.run(rows - rows % STREAMS).values.round(5)
    print(f"{PLANT.features} features, {PLANT.regimes} regimes; threads of Polars: {pl.thread_pool_size()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        PLAIN.table(replace(PLANT, machine=1).run(20_000).values).write_csv(folder / "healthy.csv")
        learning = run_bsimon("learn", folder / "healthy.csv", "--out", folder / "healthy.baseline")
        assert learning.returncode == 0, learning.stderr
        for name in chosen(PARTS, only):
            header = ("Measure", "Target", "Result") if name == "answers" else RATE_COLUMNS
            print_table(header, PARTS[name](folder, values, repeats))


if __name__ == "__main__":
    main()
