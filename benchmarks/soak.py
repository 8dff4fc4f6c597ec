"""One daemon for a long time, with keys coming and going, bad records, scrapes and reloads. Linux only.

It ends with status 1 unless every record is accounted for and memory is flat.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.processes import megabytes
from benchmarks.report import print_table
from bsimon.core.simulation import Plant
from tests.support.crashes import Subject
from tests.support.daemon import RunningDaemon

PLANT = Plant(seed=1, features=8, regimes=4)
KEYS, ROWS_A_KEY, ROUNDS_A_SECOND = 20, 25, 4
LIFE_ROUNDS = 160
SCRAPE_ROUNDS, RELOAD_ROUNDS = 8, 120
PERIODS = 10
MOST_GROWTH = 0.05
"""From the middle of the run to its end. Before that, the bounded stores are still filling."""
CONFIG = """
checkpoint_every: 20s
monitors:
  - name: pumps
    source: {{type: http}}
    baseline: {{size: 2000}}
    fields: &fields {{time: ts, key: pump}}
    window: &window {{size: 400, step: {step}}}
    alerts: &alerts {{stale_after: 5s}}
    limits: &limits {{streams: 50, forget_after: 15s}}
  - name: fans
    source: {{type: file, path: rows.jsonl}}
    baseline: {{file: healthy.csv}}
    fields: *fields
    window: *window
    alerts: *alerts
    limits: *limits
"""
BAD_CSV = b"2024-01-01T00:00:00Z,short\nyesterday,pump-0" + b",1" * PLANT.features + b"\n"
BAD_JSON = b'{"ts": "2024-01-01T00:00:00Z", "pump": \n{"ts": "yesterday", "pump": "pump-0"}\n'
BAD_RECORDS = 2


def rounds() -> Iterator[pl.DataFrame]:
    """The keys' lives are staggered, and each is followed by one with a new name."""
    recording = PLANT.run(200_000).values
    row, place = np.divmod(np.arange(KEYS * ROWS_A_KEY), KEYS)
    for number in count():
        second = number * ROWS_A_KEY + row
        key = (number + place * LIFE_ROUNDS // KEYS) // LIFE_ROUNDS * KEYS + place
        values = recording[(second + key * 7919) % len(recording)].round(4)
        yield pl.DataFrame(values, schema=PLANT.names, orient="row").select(
            pl.from_epoch(pl.lit(pl.Series(1_700_000_000 + second))).dt.strftime("%FT%TZ").alias("ts"),
            ("pump-" + pl.lit(pl.Series(key).cast(str))).alias("pump"),
            pl.all(),
        )


def soak(subject: Subject, seconds: float, sent: Counter[str]) -> Iterator[tuple[float, float]]:
    """The daemon's memory at each scrape, with the share of the time that has passed."""
    daemon, followed, began = subject.daemon, subject.folder / "rows.jsonl", time.monotonic()
    for number, table in enumerate(rounds(), 1):
        reply = daemon.post("/ingest/pumps", table.write_csv().encode() + BAD_CSV)
        assert reply.status == 200, reply.text
        with followed.open("ab") as file:
            file.write(BAD_JSON + table.write_ndjson().encode())
        sent.update(good=len(table), bad=BAD_RECORDS)
        if number % RELOAD_ROUNDS == 0:
            sent.update(reloads=1)
            # Every other reload changes how both monitors score.
            subject.config.write_text(CONFIG.format(step=(50, 100)[sent["reloads"] // 2 % 2]))
            assert daemon.post("/-/reload", "").status == 200
            followed.replace(followed.with_suffix(".jsonl.1"))
        passed = (time.monotonic() - began) / seconds
        if passed >= 1:
            return
        if number % SCRAPE_ROUNDS == 0:
            sent.update(scrapes=1)
            assert {daemon.get(path).status for path in ("/metrics", "/api/v1/streams", "/")} == {200}
            yield passed, megabytes(daemon.process.pid, "VmRSS")
        time.sleep(max(0, began + number / ROUNDS_A_SECOND - time.monotonic()))


def counts(daemon: RunningDaemon, monitor: str) -> tuple[int, int]:
    scrape = daemon.scrape()
    rejected = sum(each.value for each in scrape.select("bsimon_rows_rejected_total", monitor=monitor))
    return int(scrape.value("bsimon_rows_total", monitor=monitor)), int(rejected)


@click.command(help=__doc__)
@click.option("--minutes", default=20.0, show_default=True)
def main(minutes: float) -> None:
    sent: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        healthy = replace(PLANT, machine=1).run(20_000).values
        pl.DataFrame(healthy, schema=PLANT.names, orient="row").with_columns(
            ts=1_600_000_000 + pl.int_range(len(healthy)), pump=pl.lit("healthy")
        ).write_csv(Path(scratch, "healthy.csv"))
        with Subject(Path(scratch), CONFIG.format(step=50)) as subject:
            passed, memory = np.array(list(soak(subject, 60 * minutes, sent))).T
            expected, deadline = (sent["good"], sent["bad"]), time.monotonic() + 30
            while counts(subject.daemon, "fans") != expected and time.monotonic() < deadline:
                time.sleep(0.2)
            counted = {name: counts(subject.daemon, name) for name in ("pumps", "fans")}
            stored = sum(path.stat().st_size for path in subject.state.parent.rglob("*") if path.is_file())
            assert subject.daemon.stop() == 0
            assert "Traceback" not in subject.log, subject.log

    periods = (passed * PERIODS).astype(int)
    levels = [np.median(memory[periods == period]) for period in np.unique(periods)]
    growth = levels[-1] / levels[len(levels) // 2 - 1] - 1
    print_table(
        ("Measure", "Result"),
        [
            ("Sent to each monitor: good, bad", "{:,}, {:,}".format(*expected)),
            *((f"Counted by {name}", "{:,}, {:,}".format(*own)) for name, own in counted.items()),
            ("Scrapes, reloads", f"{sent['scrapes']}, {sent['reloads']}"),
            ("Memory in MB, median of each tenth of the time", " ".join(f"{mb:.0f}" for mb in levels)),
            ("Its growth in the second half", f"{growth:+.1%}"),
            ("State on disk at the end", f"{stored / 1e6:.0f} MB"),
        ],
    )
    if set(counted.values()) != {expected} or growth > MOST_GROWTH:
        raise click.ClickException("records are unaccounted for, or memory grows")


if __name__ == "__main__":
    main()
