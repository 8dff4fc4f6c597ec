"""Detection on public data, beside other detectors. bsimon is given only the baseline and a step of 1.

Decisions are by row and causal, without point adjustment, on the readings without their times. The data
folder holds:

\b
skab/    data/ of github.com/waico/SKAB (Katser and Kozitsin)
tep/     d00_te.dat to d21_te.dat of github.com/camaramm/tennessee-eastman-profBraatz
cmapss/  train_FD002.txt of NASA's C-MAPSS turbofan data (Saxena and others)
smd/     train/, test/ and test_label/ of ServerMachineDataset in
         github.com/NetManAIOps/OmniAnomaly, for any machines, plain or gzipped
"""

from collections.abc import Callable, Iterable
from inspect import getdoc
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.alerts import Line, during
from benchmarks.detectors import DETECTORS, Detector
from benchmarks.engines import watch
from benchmarks.report import chosen, percent, print_hardware, print_table
from benchmarks.scores import f1, false_alarms, longest_run, nab
from bsimon.core.arrays import Flags
from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine

Figures = dict[str, str]

_SKAB_LABELLED = ("valve*/*.csv", "other/*.csv")
_SKAB_FLOW_AND_VIBRATION = ("Volume Flow RateRMS", "Accelerometer1RMS", "Accelerometer2RMS")
_SKAB_PLAIN_DEVIATIONS = 5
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


def _read_skab(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The readings, and the whole table."""
    table = pl.read_csv(path, separator=";", try_parse_dates=True, infer_schema_length=None)
    return table.drop("datetime", "anomaly", "changepoint", strict=False), table


def _watch_skab(path: Path, detector: Detector, baseline: int) -> tuple[Flags, pl.DataFrame]:
    """The flags and the table of the rows after the baseline."""
    readings, table = _read_skab(path)
    return detector.after(baseline, readings.to_numpy()), table[baseline:]


def skab(data: Path, detector: Detector) -> Figures:
    """SKAB: the first 400 rows of each labelled file are its baseline, and the rest are pooled."""
    paths = _files(data / "skab", *_SKAB_LABELLED)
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


def tells_shift(lines: Iterable[Line], sensor: str, shift: float) -> bool:
    """Whether some line has a `position` cause for the sensor, of the right sign and within a factor of 2."""
    return any(
        (cause["kind"], cause["feature"]) == ("position", sensor)
        and 0.5 <= (cause["value"] - cause["expected"]) / shift <= 2
        for line in lines
        for cause in line["causes"]
    )


def skab_causes(data: Path) -> None:
    """SKAB's causes, in files where the fault moves the mean of flow or vibration by over five deviations.

    The sensor is the one of those three that moved most. Some line from the fault's first row on must have a
    `position` cause for it, with the right sign and within a factor of two of its shift.
    """
    cases, steps = [], (1, "auto")
    for path in _files(data / "skab", *_SKAB_LABELLED):
        readings, table = _read_skab(path)
        faulty = (table["anomaly"].to_numpy() > 0) & (np.arange(len(table)) >= _SKAB_BASELINE)
        values = readings.select(_SKAB_FLOW_AND_VIBRATION).to_numpy()
        shifts = values[faulty].mean(axis=0) - values[:_SKAB_BASELINE].mean(axis=0)
        deviations = shifts / values[:_SKAB_BASELINE].std(axis=0)
        most = int(np.abs(deviations).argmax())
        if abs(deviations[most]) <= _SKAB_PLAIN_DEVIATIONS:
            continue
        sensor, rows = _SKAB_FLOW_AND_VIBRATION[most], Batch(tuple(readings.columns), readings.to_numpy())
        told = []
        for step in steps:
            config = ScoringConfig.model_validate(
                {"baseline": {"size": _SKAB_BASELINE}, "window": {"step": step}}
            )
            lines = during(watch(Engine(config), rows)[1], faulty.argmax())
            told.append(tells_shift(lines, sensor, shifts[most]))
        cases.append(((f"{path.parent.name}/{path.stem}", sensor, f"{deviations[most]:+.1f}"), told))
    shares = np.mean([told for _, told in cases], axis=0)
    print(f"{getdoc(skab_causes)}\n")
    print_table(
        ("File", "Sensor", "Deviations", *(f"Told, step {step}" for step in steps)),
        [
            *((*case, *("yes" if each else "no" for each in told)) for case, told in cases),
            (f"**{len(cases)} files**", "", "", *map(percent, shares)),
        ],
    )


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
CAUSES = "skab-causes"
"""Only bsimon names causes, so this is no contest."""


def _compare(protocol: Callable[[Path, Detector], Figures], data: Path, detectors: list[str]) -> None:
    figures = {name: protocol(data, Detector(name)) for name in detectors}
    print(f"{getdoc(protocol)}\n")
    print_table(("Detector", *figures[detectors[0]]), ((name, *figures[name].values()) for name in detectors))


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*DETECTORS, *SETS, CAUSES]),
    help="A detector or a set. Repeat for more.",
)
def main(data: Path, only: tuple[str, ...]) -> None:
    detectors = chosen(DETECTORS, only)
    try:
        for name in chosen([*SETS, CAUSES], only):
            if name == CAUSES:
                skab_causes(data)
            else:
                _compare(SETS[name], data, detectors)
    except FileNotFoundError as error:
        raise click.BadParameter(str(error), param_hint="--data") from None
    print_hardware()


if __name__ == "__main__":
    main()
