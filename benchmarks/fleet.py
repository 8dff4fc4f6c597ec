"""One daemon with a large fleet. Linux only.

python -m benchmarks.fleet
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.processes import cpu_seconds, megabytes
from benchmarks.report import print_table
from bsimon.core.simulation import Plant
from tests.support.crashes import Subject
from tests.support.daemon import RunningDaemon

PLANT = Plant(seed=1, features=8, regimes=4)
WINDOW, STEP = 1_000, 100
BODY_ROWS = 50_000
CONFIG = f"""
checkpoint_every: 10s
monitors:
  - name: pumps
    source: {{type: http}}
    fields: {{key: pump}}
    baseline: {{file: healthy.csv}}
    regimes: {{count: {PLANT.regimes}}}
    window: {{size: {WINDOW}, step: {STEP}}}
"""
OWN_BASELINES = """
monitors:
  - {name: pumps, source: {type: http}, fields: {key: pump}, alerts: {stale_after: 5s}}
  - {name: fans, source: {type: http}, fields: {key: pump}}
"""
Figure = tuple[str, str]


def bodies(streams: int, rows: int, first_row: int = 0, faulty: int = 0) -> Iterator[bytes]:
    """`rows` for each stream, interleaved. Each stream starts at another place in one long recording.

    The first sensor of so many `faulty` streams reads too high.
    """
    recording = PLANT.run(210_000).values[first_row:]
    fault = np.eye(PLANT.features)[0] * 3 * recording[:, 0].std()
    starts = np.random.default_rng(1).integers(0, 200_000, streams)
    for first in range(0, streams * rows, BODY_ROWS):
        row, stream = np.divmod(np.arange(first, min(first + BODY_ROWS, streams * rows)), streams)
        values = recording[starts[stream] + row] + fault * (stream < faulty)[:, None]
        frame = pl.DataFrame(values, schema=PLANT.names, orient="row")
        yield (
            frame.with_columns(pump="pump-" + pl.Series(stream).cast(str))
            .write_csv(float_precision=5)
            .encode()
        )


def timed(job: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def post(daemon: RunningDaemon, body: bytes, monitor: str = "pumps") -> None:
    reply = daemon.post(f"/ingest/{monitor}", body)
    assert reply.status == 200, reply.text
    assert not reply.json()["rejected"], reply.text


def peak_memory(daemon: RunningDaemon) -> str:
    return f"{megabytes(daemon.process.pid, 'VmHWM'):.0f} MB"


def views(daemon: RunningDaemon) -> Iterator[Figure]:
    incidents = daemon.get("/api/v1/incidents?status=firing").json()["incidents"]
    yield "Incidents that stand", f"{len(incidents):,}"
    id, key = incidents[0]["id"], incidents[0]["stream"]
    pages = (
        "fleet",
        "fleet?sort=name",
        "alerts?search=higher",
        f"stream?monitor=pumps&stream={key}",
        f"incident?id={id}",
    )
    paths = [*(f"/page/{page}" for page in pages), "/api/v1/incidents", f"/api/v1/incidents/{id}"]
    seconds = {path: np.median([timed(daemon.get, path) for _ in range(5)]) for path in paths}
    slowest = max(seconds, key=seconds.__getitem__)
    yield "Slowest view, median of five", f"{seconds[slowest]:.2f} s ({slowest})"


def fleet(subject: Subject, streams: int) -> Iterator[Figure]:
    daemon = subject.daemon
    for body in bodies(streams, WINDOW + STEP):
        post(daemon, body)
    alone = [timed(post, daemon, body) for body in bodies(streams, STEP, WINDOW + STEP)]
    yield "Peak memory before any fault", peak_memory(daemon)
    ailing = [
        timed(post, daemon, body) for body in bodies(streams, 3 * STEP, WINDOW + 2 * STEP, streams // 10)
    ]
    more = list(bodies(streams, STEP, WINDOW + 5 * STEP, streams // 10))
    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(lambda: [timed(post, daemon, body) for body in more])
        scrapes = [timed(daemon.get, "/metrics")]
        while not sending.done():
            scrapes.append(timed(daemon.get, "/metrics"))
    assert daemon.get("/metrics").body.count(b"\nbsimon_bsi{") == streams
    yield from views(daemon)
    full_at = time.time()
    post(daemon, more[0])
    daemon.wait_for(
        lambda: daemon.get("/api/v1/streams?limit=0").json()["monitors"][0]["checkpointed_at"] > full_at
    )
    yield "Peak memory, with checkpoints and scrapes", peak_memory(daemon)
    yield "Checkpoint", f"{max(subject.state.glob('checkpoint-*')).stat().st_size / 1e6:.0f} MB"
    yield "Scrape while scoring: median, longest", f"{np.median(scrapes):.2f} s, {max(scrapes):.2f} s"
    for when, seconds in (
        ("to a healthy fleet", alone),
        ("as a tenth of it fails", ailing),
        ("then, during constant scrapes", sending.result()),
    ):
        yield (
            f"Post of {BODY_ROWS:,} rows {when}: median, longest",
            f"{np.median(seconds):.2f} s, {max(seconds):.2f} s",
        )
    post(daemon, more[0])
    yield "From kill -9 to ready", f"{timed(subject.restart):.1f} s"
    yield "Peak memory of that recovery", peak_memory(subject.daemon)


def learning_together(subject: Subject, streams: int = 1_000) -> Iterator[Figure]:
    """One post completes every baseline. Each stream then sends a row a second, and a veteran more."""
    daemon, (veteran,), (each,) = subject.daemon, bodies(1, 3_000), bodies(streams, 1)
    veteran = veteran.replace(b"pump-0", b"veteran")
    one_row = b"\n".join(veteran.splitlines()[:2])
    post(daemon, veteran, "fans")
    post(daemon, veteran)
    for body in bodies(streams, 1_999):
        post(daemon, body)
        post(daemon, one_row)
    began, cpu, waits = time.monotonic(), cpu_seconds(daemon.process.pid), {"pumps": [], "fans": []}
    with ThreadPoolExecutor(1) as sender:
        learning, sent_at = sender.submit(post, daemon, each), began
        while not learning.done():
            time.sleep(0.1)
            if time.monotonic() >= sent_at + 1:
                sent_at = time.monotonic()
                daemon.post("/ingest/pumps", each, {"Prefer": "wait=0"})
            for monitor, seconds in waits.items():
                seconds.append(timed(post, daemon, one_row, monitor))
    learning.result()
    spent = f"{time.monotonic() - began:.0f} s, {cpu_seconds(daemon.process.pid) - cpu:.0f} s"
    yield f"{streams:,} baselines learned together: by the clock, CPU", spent
    for monitor, whose in (("pumps", "the same"), ("fans", "another")):
        seconds = waits[monitor]
        figures = f"{np.median(seconds):.2f} s, {max(seconds):.2f} s"
        yield f"A row scored meanwhile in {whose} monitor: median, longest", figures
    yield "Stale alerts", str(daemon.log.count("no rows have arrived"))


@click.command(help=__doc__)
@click.option("--streams", default=10_000, show_default=True)
def main(streams: int) -> None:
    healthy = pl.DataFrame(replace(PLANT, machine=1).run(20_000).values, schema=PLANT.names, orient="row")
    with tempfile.TemporaryDirectory() as scratch:
        healthy.write_csv(Path(scratch, "healthy.csv"))
        with Subject(Path(scratch), CONFIG) as subject:
            print_table(("Measure", "Result"), fleet(subject, streams))
        with Subject(Path(scratch, "own"), OWN_BASELINES) as subject:
            print_table(("Measure", "Result"), learning_together(subject))


if __name__ == "__main__":
    main()
