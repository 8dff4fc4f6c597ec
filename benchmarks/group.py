"""Workers in a Kafka consumer group: what mishaps do to them, and what one costs. Linux only.

python -m benchmarks.group ordeal
python -m benchmarks.group costs
"""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks.fleet import PLANT, STEP, WINDOW, Figure, peak_memory
from benchmarks.report import print_table
from tests.support.crashes import pieces, unbroken
from tests.support.daemon import RunningDaemon
from tests.support.group import Group, histories, incidents, ordeal, stored
from tests.support.kafka import Kafka, running_kafka

PARTITIONS = 4
OWN_BASELINE = 4_000
ROWS_A_MESSAGE = 1_000
SETTINGS = f"""
    fields: {{key: pump}}
    regimes: {{count: {PLANT.regimes}}}
    window: {{size: {WINDOW}, step: {STEP}}}
"""


def mishaps(kafka: Kafka, folder: Path, rounds: int, pumps: int) -> Iterator[Figure]:
    table = incidents(pumps, rows=600 + 1_200 * rounds)
    expected, parts = unbroken(folder / "unbroken", table), pieces(table, 6 * rounds)
    seconds = defaultdict(list)
    with Group(kafka, folder / "group", partitions=12, checkpoint_every="10s") as group:
        group.add(3)
        for start in range(0, len(parts), 6):
            began = time.monotonic()
            for step in ordeal(group, parts[start : start + 6]):
                seconds[step].append(time.monotonic() - began)
                began = time.monotonic()
        group.webhook.wait_for(expected["recent"])
        assert group.settle() == expected["streams"]
        assert group.standing() == expected["alerts"]
        assert group.webhook.histories() == histories(expected["recent"])
        yield "Streams and rows whose outcome equals an unbroken run's", f"{pumps}, {len(table):,}"
        yield (
            "Changes of alert state: due, delivered",
            f"{len(expected['recent'])}, {len(group.webhook.alerts)}",
        )
        yield "Stale alerts", str(len(group.webhook.histories(["stale"])))
    for step, taken in seconds.items():
        yield f"Until all rows show again, longest of {rounds}: {step}", f"{max(taken):.1f} s"


def rows_of(streams: int, first: int, count: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """Interleaved, for each partition. Each stream starts at another place in one long recording."""
    recording = PLANT.run(210_000).values.round(5)
    starts = np.random.default_rng(1).integers(0, 200_000, streams)
    for begin in range(first, first + count, STEP):
        for partition in range(PARTITIONS):
            own = np.arange(partition, streams, PARTITIONS)
            stream, row = np.tile(own, STEP), np.arange(begin, begin + STEP).repeat(len(own))
            frame = pl.DataFrame(recording[starts[stream] + row], schema=PLANT.names, orient="row")
            yield partition, frame.with_columns(pump="pump-" + pl.Series(stream).cast(str))


def trickle(kafka: Kafka, topic: str, frames: dict[int, pl.DataFrame]) -> None:
    """A step of rows for each partition, spread evenly over as many seconds."""
    producer, began, turns = Producer(kafka.settings), time.monotonic(), 50 * STEP
    lines = {partition: frame.write_ndjson().splitlines() for partition, frame in frames.items()}
    for turn in range(turns):
        time.sleep(max(began + STEP * turn / turns - time.monotonic(), 0))
        for partition, own in lines.items():
            for line in own[len(own) * turn // turns : len(own) * (turn + 1) // turns]:
                producer.produce(topic, line, partition=partition)
        producer.poll(0)
    producer.flush()


def cpu_seconds(worker: RunningDaemon) -> float:
    columns = Path(f"/proc/{worker.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(columns[11]) + int(columns[12])) / os.sysconf("SC_CLK_TCK")


def monitor_of(worker: RunningDaemon) -> dict[str, int]:
    time.sleep(0.25)  # Asking costs the worker time too.
    return dict(worker.get("/api/v1/streams?limit=0").json()["monitors"][0])


def costs(kafka: Kafka, folder: Path, streams: int, own: bool) -> Iterator[Figure]:
    healthy = pl.DataFrame(replace(PLANT, machine=1).run(20_000).values, schema=PLANT.names, orient="row")
    healthy.write_csv(folder / "healthy.csv")
    baseline = f"    baseline: {{{f'size: {OWN_BASELINE}' if own else 'file: healthy.csv'}}}\n"
    filling = WINDOW + STEP + (OWN_BASELINE if own else 0)
    with Group(kafka, folder, PARTITIONS, settings=SETTINGS + baseline) as group:
        worker = group.add()
        for partition, frame in rows_of(streams, 0, filling):
            bulk = ((None, part.write_ndjson()) for part in frame.iter_slices(ROWS_A_MESSAGE))
            kafka.produce(group.topic, bulk, partition=partition)
        worker.wait_for(lambda: monitor_of(worker)["rows"] == streams * filling)

        more, began = STEP * max(1, 10_000 // streams), cpu_seconds(worker)
        for partition, frame in rows_of(streams, filling, more):
            single = ((None, line) for line in frame.write_ndjson().splitlines())
            kafka.produce(group.topic, single, partition=partition)
        worker.wait_for(lambda: monitor_of(worker)["rows"] == streams * (filling + more))
        yield (
            "CPU for a row of a backlog",
            f"{(cpu_seconds(worker) - began) / streams / more * 1e6:.1f} µs",
        )

        began, clock = cpu_seconds(worker), time.monotonic()
        trickle(kafka, group.topic, dict(rows_of(streams, filling + more, STEP)))
        worker.wait_for(lambda: monitor_of(worker)["rows"] == streams * (filling + more + STEP))
        load = (cpu_seconds(worker) - began) / (time.monotonic() - clock)
        yield "Cores for a row a second from each stream", f"{load:.2f}"

        began, scrape = cpu_seconds(worker), worker.get("/metrics").body
        yield "CPU for a scrape", f"{cpu_seconds(worker) - began:.2f} s"
        series = sum(not line.startswith(b"#") for line in scrape.splitlines())
        yield "Series for each stream; bytes of a scrape", f"{series / streams:.1f}; {len(scrape):,}"

        yield "Peak memory while scoring", peak_memory(worker)
        config = group.config.read_text()
        began, written = cpu_seconds(worker), on_disk(folder, group.state_topic)
        group.config.write_text(config.replace("checkpoint_every: 1h", "checkpoint_every: 1s"))
        asked_at = time.time()
        assert worker.post("/-/reload", "").status == 200
        worker.wait_for(lambda: monitor_of(worker)["checkpointed_at"] > asked_at)
        yield "CPU for a snapshot of every partition", f"{cpu_seconds(worker) - began:.1f} s"
        yield "Peak memory with it", peak_memory(worker)
        written = on_disk(folder, group.state_topic) - written
        yield "Written to the broker for each stream", f"{written / streams / 1e3:.1f} kB"
        latest = dict(stored(kafka, group.state_topic))
        for name in ("state", "blob"):
            size = sum(size or 0 for key, size in latest.items() if key.split("/")[2] == name)
            yield f"Uncompressed {name} for each stream", f"{size * PARTITIONS / streams / 1e3:.1f} kB"

        group.stop(worker)
        before = time.monotonic()
        worker = group.add()
        worker.wait_for(lambda: monitor_of(worker)["streams"] == streams)
        yield "From a new worker's launch to its streams", f"{time.monotonic() - before:.1f} s"
        yield "Peak memory of that", peak_memory(worker)


def on_disk(folder: Path, topic: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(f"data/{topic}-*/*.log"))


@click.command(help=__doc__)
@click.argument("what", type=click.Choice(["ordeal", "costs"]))
@click.option("--rounds", default=4, show_default=True)
@click.option("--streams", type=int, help="Default: 48 in the ordeal, and 10,000 for the costs.")
@click.option("--own", is_flag=True, help="Each stream learns a baseline of its own.")
def main(what: str, rounds: int, streams: int | None, own: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch, running_kafka(folder := Path(scratch)) as kafka:
        if what == "ordeal":
            print_table(("Measure", "Result"), mishaps(kafka, folder, rounds, streams or 48))
        else:
            print_table(("Measure", "Result"), costs(kafka, folder, streams or 10_000, own))


if __name__ == "__main__":
    main()
