"""Detection on public data, beside other detectors. bsimon is given only the baseline and a step of 1.

Decisions are by row and causal, without point adjustment. The data folder holds:

\b
skab/    data/ of github.com/waico/SKAB (Katser and Kozitsin)
tep/     d00_te.dat to d21_te.dat of github.com/camaramm/tennessee-eastman-profBraatz
cmapss/  train_FD002.txt of NASA's C-MAPSS turbofan data (Saxena and others)
smd/     train/, test/ and test_label/ of ServerMachineDataset in
         github.com/NetManAIOps/OmniAnomaly, for any machines, plain or gzipped
"""

from collections.abc import Callable
from inspect import getdoc
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.detectors import DETECTORS, Detector
from benchmarks.report import chosen, percent, print_hardware, print_table
from benchmarks.scores import f1, false_alarms, longest_run, nab
from bsimon.core.arrays import Flags

Figures = dict[str, str]

_SKAB_BASELINE = 400
_SKAB_HEALTHY_BASELINE = 2_000
_TEP_FAULTS = 21
_TEP_ONSET = 160
_CMAPSS_BASELINE_ENGINES = 100
_CMAPSS_CYCLES = 30


def _files(folder: Path, *patterns: str) -> list[Path]:
    if paths := sorted(path for pattern in patterns for path in folder.glob(pattern)):
        return paths
    raise FileNotFoundError(f"{folder} has no {patterns[0]}")


def _watch_skab(path: Path, detector: Detector, baseline: int) -> tuple[Flags, pl.DataFrame]:
    """The flags and the table of the rows after the baseline."""
    table = pl.read_csv(path, separator=";", try_parse_dates=True, infer_schema_length=None)
    values = table.drop("datetime", "anomaly", "changepoint", strict=False).to_numpy()
    return detector.after(baseline, values, table["datetime"].dt.epoch("ns").to_numpy()), table[baseline:]


def skab(data: Path, detector: Detector) -> Figures:
    """SKAB: the first 400 rows of each labelled file are its baseline, and the rest are pooled."""
    paths = _files(data / "skab", "valve*/*.csv", "other/*.csv")
    watched = [_watch_skab(path, detector, _SKAB_BASELINE) for path in paths]
    flags = np.concatenate([flags for flags, _ in watched])
    faulty = np.concatenate([table["anomaly"].to_numpy() > 0 for _, table in watched])
    score = nab(
        (table["datetime"].dt.epoch("s").to_numpy(), flags, table["changepoint"].to_numpy() > 0)
        for flags, table in watched
    )
    return {
        "F1": f"{f1(flags, faulty):.3f}",
        "False alarms": percent(false_alarms(flags, faulty)),
        "Missed": percent(1 - flags[faulty].mean()),
        "NAB, standard": f"{score:.1f}",
    }


def skab_healthy(data: Path, detector: Detector) -> Figures:
    """SKAB's healthy recording, after a baseline of 2,000 rows."""
    flags, _ = _watch_skab(data / "skab/anomaly-free/anomaly-free.csv", detector, _SKAB_HEALTHY_BASELINE)
    return {"Alerting": percent(flags.mean(), 2)}


def tep(data: Path, detector: Detector) -> Figures:
    """Tennessee Eastman: the baseline is d00_te, and each of the 21 faults starts at row 161."""
    healthy, *faults = (np.loadtxt(data / f"tep/d{fault:02}_te.dat") for fault in range(_TEP_FAULTS + 1))
    flags = np.array(detector.against([healthy], faults))
    return {
        "Faulty rows flagged": percent(flags[:, _TEP_ONSET:].mean()),
        "False alarms": percent(flags[:, :_TEP_ONSET].mean(), 2),
    }


def cmapss(data: Path, detector: Detector) -> Figures:
    """C-MAPSS FD002, 21 sensors: the first 30 cycles of engines 1 to 100 are the baseline of the others."""
    table = np.loadtxt(data / "cmapss/train_FD002.txt")
    engines = np.split(table[:, 5:], np.flatnonzero(np.diff(table[:, 0])) + 1)
    healthy = [cycles[:_CMAPSS_CYCLES] for cycles in engines[:_CMAPSS_BASELINE_ENGINES]]
    watched = detector.against(healthy, engines[_CMAPSS_BASELINE_ENGINES:])
    warned = np.array([flags[-1 - _CMAPSS_CYCLES] for flags in watched])
    early = np.array([flags[:_CMAPSS_CYCLES] for flags in watched])
    return {
        "Engines alerting 30 cycles before failure": percent(warned.mean()),
        "First 30 cycles flagged": percent(early.mean(), 2),
    }


def smd(data: Path, detector: Detector) -> Figures:
    """Server machines: each one's `train` is the baseline of its `test`."""
    figures = {}
    for path in _files(data / "smd/train", "machine-*"):
        healthy, watched, labels = (
            np.loadtxt(data / "smd" / part / path.name, delimiter=",")
            for part in ("train", "test", "test_label")
        )
        flags, faulty = detector.against([healthy], [watched])[0], labels > 0
        machine = path.name.partition(".")[0].removeprefix("machine-")
        figures[f"{machine}: F1"] = f"{f1(flags, faulty):.3f}"
        figures[f"{machine}: false alarms"] = percent(false_alarms(flags, faulty), 2)
        figures[f"{machine}: longest, rows"] = f"{longest_run(flags & ~faulty):,}"
    return figures


SETS: dict[str, Callable[[Path, Detector], Figures]] = {
    "skab": skab,
    "skab-healthy": skab_healthy,
    "tep": tep,
    "cmapss": cmapss,
    "smd": smd,
}


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*DETECTORS, *SETS]),
    help="A detector or a set. Repeat for more.",
)
def main(data: Path, only: tuple[str, ...]) -> None:
    detectors = chosen(DETECTORS, only)
    for protocol in (SETS[name] for name in chosen(SETS, only)):
        try:
            figures = {name: protocol(data, Detector(name)) for name in detectors}
        except FileNotFoundError as error:
            raise click.BadParameter(str(error), param_hint="--data") from None
        print(f"{getdoc(protocol)}\n")
        print_table(
            ("Detector", *figures[detectors[0]]), ((name, *figures[name].values()) for name in detectors)
        )
    print_hardware()


if __name__ == "__main__":
    main()
