"""`replay` far from the usual shape of input, to find cliffs. Times are CPU time, start-up aside."""

import gzip
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.doors import cost, replay
from benchmarks.report import chosen, print_table
from bsimon.core.simulation import Plant
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.reading import read_file

BASELINE_ROWS = 5_000


def nested(table: pl.DataFrame) -> str:
    return table.select("ts", "pump", data=pl.struct(pl.exclude("ts", "pump"))).write_ndjson()


def influx(table: pl.DataFrame) -> str:
    fields = pl.concat_str([name + "=" + pl.col(name).cast(str) for name in table.columns[2:]], separator=",")
    lines = pl.format("plant,pump={} {} {}", "pump", fields, pl.col("ts").dt.epoch("ns"))
    return table.select(lines).write_csv(include_header=False, quote_style="never")


def spoiled(text: str) -> str:
    """One line in a hundred is cut short."""
    return "\n".join(line[:-20] if place % 100 == 99 else line for place, line in enumerate(text.split("\n")))


def gappy(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.when(pl.int_range(pl.len()) % 97 > 0).then(pl.col(pl.Float64)))


FORMATS: dict[str, Callable[[pl.DataFrame], str | bytes]] = {
    "CSV": pl.DataFrame.write_csv,
    "CSV, epoch times": lambda table: table.with_columns(pl.col("ts").dt.epoch("ms")).write_csv(),
    "CSV, all quoted": lambda table: table.write_csv(quote_style="always"),
    "CSV, CRLF and decimal commas": lambda table: table.write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    ),
    "CSV, gaps": lambda table: gappy(table).write_csv(),
    "CSV, bad lines": lambda table: spoiled(table.write_csv()),
    "CSV, gzip": lambda table: gzip.compress(table.write_csv().encode(), 1),
    "Spaces": lambda table: table.write_csv(separator=" "),
    "Long CSV": lambda table: table.unpivot(index=["ts", "pump"], variable_name="sensor").write_csv(),
    "JSON Lines": pl.DataFrame.write_ndjson,
    "JSON Lines, nested": nested,
    "JSON Lines, gaps": lambda table: gappy(table).write_ndjson(),
    "JSON Lines, bad lines": lambda table: spoiled(table.write_ndjson()),
    "JSON array": pl.DataFrame.write_json,
    "InfluxDB lines": influx,
}


@dataclass(frozen=True)
class Case:
    rows: int = 200_000
    features: int = 8
    states: int = 0
    step: int = 100
    streams: int = 1
    is_shared: bool = True
    format: str = "CSV"

    def table(self, rows: int, streams: int, machine: int) -> pl.DataFrame:
        plant = Plant(seed=1, features=self.features, regimes=4, machine=machine)
        recording = plant.run(min(rows, 200_000)).values.round(4)
        row, stream = np.divmod(np.arange(rows), streams)
        values = recording[(row + 7919 * stream) % len(recording)]
        times, keys = pl.from_epoch(pl.Series(1_700_000_000 + row)), "p" + pl.Series(stream).cast(str)
        table = pl.DataFrame({"ts": times, "pump": keys}).hstack(
            pl.DataFrame(values, plant.names, orient="row")
        )
        return table.with_columns(state=row // 5 % self.states) if self.states else table

    def measure(self, folder: Path) -> tuple[str, ...]:
        path, healthy = folder / "rows", folder / "healthy.csv"
        content = FORMATS[self.format](self.table(self.rows, self.streams, 0))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.table(max(BASELINE_ROWS, 40 * self.states), 1, 1).write_csv(healthy)
        fields = FieldsConfig(key="pump", state="state" if self.states else None)
        flags = ["--key", "pump", "--window", max(200, self.step), "--step", self.step]
        flags += [
            "--baseline",
            healthy if self.is_shared else 1_000,
            *["--state", "state"] * bool(self.states),
        ]
        decoding = cost(lambda: sum(map(len, read_file(path, FormatConfig(), fields))))[1]
        whole = cost(partial(replay, path, *flags))[1]
        return (
            f"{self.rows:,}",
            f"{whole:.2f}",
            *(f"{1e6 * each / self.rows:.2f}" for each in (whole, decoding)),
        )


USUAL = Case()
SWEEPS: dict[str, dict[object, Case]] = {
    "rows": {rows: Case(rows) for rows in (200_000, 2_000_000)},
    "features": {count: Case(min(200_000, 5_000_000 // count), count) for count in (2, 16, 64, 256)},
    "states": {count: replace(USUAL, states=count) for count in (1, 30, 1_000)},
    "step": {step: replace(USUAL, step=step) for step in (1, 10, 10_000)},
    "shared": {count: Case(max(200_000, 300 * count), streams=count) for count in (100, 10_000)},
    "own": {count: Case(200_000, streams=count, is_shared=False) for count in (1, 10, 100)},
    "format": {name: replace(USUAL, format=name, is_shared=False) for name in FORMATS},
}


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(SWEEPS)), multiple=True)
def main(only: tuple[str, ...]) -> None:
    def lines(folder: Path) -> Iterator[tuple[object, ...]]:
        replace(USUAL, rows=10_000).measure(folder)  # Loads the kernels.
        for name in chosen(SWEEPS, only):
            for value, case in SWEEPS[name].items():
                yield name, value, *case.measure(folder)

    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ("Sweep", "Value", "Rows", "Seconds", "µs a row", "Of that, decoding"), lines(Path(scratch))
        )


if __name__ == "__main__":
    main()
