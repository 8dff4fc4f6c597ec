"""The field trial: months of real operation, with no setting but the baseline, beside other detectors.

Faults are planted in the recordings that have no labels, so that silence cannot be bought with blindness.
Only `drift` counts as alerting. A group's figures are means over its recordings. The peers name no sensor, so
they are not asked for one, and each start of their flags is an alert.

The data folder holds `field/sets.json`, and a `field/NAME.csv.gz` for each of its entries: see `Recording`.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks.alerts import Line, blamed, firings
from benchmarks.detectors import DETECTORS, Detector
from benchmarks.engines import watch
from benchmarks.recordings import (
    Recording,
    read_recordings,
    with_lasting_faults,
    with_loss,
    with_passing_faults,
)
from benchmarks.report import chosen, percent, print_hardware, print_table
from benchmarks.scores import f1, runs
from benchmarks.synthetic import DAY, HOUR, WEEK
from bsimon.core.arrays import Flags
from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import WindowScores
from bsimon.monitor.reading import read_table

GROUPS = ("ordinary", "servers", "batadal", "water", "one-sensor")
Figures = dict[str, float]
Watcher = Callable[[Recording], list[Line]]
"""It gives the alerts, each with its time as `second`."""


def replay(recording: Recording, context: Sequence[str] = ()) -> tuple[WindowScores, list[Line]]:
    sections = {"baseline": {"size": recording.baseline}, "fields": {"context": context}}
    config = ScoringConfig.model_validate(sections)
    rows = Batch.join(list(read_table(recording.table.drop("label", strict=False), config.fields)))
    windows, lines = watch(Engine(config, saves=False), rows)
    seconds = (np.datetime64(line["time"].removesuffix("Z"), "s").astype(int) for line in lines)
    return windows, [line | {"second": int(second)} for line, second in zip(lines, seconds, strict=True)]


def alerts_of(detector: str, recording: Recording) -> list[Line]:
    """A peer has the last known reading in place of a missing one."""
    if detector == "bsimon":
        return replay(recording)[1]
    readings = recording.table.drop("time", "label", strict=False).cast(pl.Float64)
    filled = readings.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()
    flags = Detector(detector).after(recording.baseline, filled)
    seconds = recording.seconds[recording.baseline :]
    return [
        {"kind": "drift", "status": "firing" if flags[row] else "resolved", "second": seconds[row]}
        for row in np.flatnonzero(np.diff(flags, prepend=False))
    ]


def _within(lines: Iterable[Line], start: float, length: float) -> list[Line]:
    return [line for line in lines if start <= line["second"] <= start + length]


def _standing(recording: Recording, lines: Sequence[Line], with_settled: bool = False) -> Flags:
    """For each row after the baseline, whether drift stood, or else perhaps a change that it settled into."""
    is_drifting, is_settled, states = False, False, [False]
    for line in lines:
        if line["kind"] == "drift":
            is_drifting = line["status"] == "firing"
            is_settled = is_settled or (with_settled and line.get("reason") == "settled")
        elif line["status"] == "resolved":
            is_settled = False
        states.append(is_drifting or is_settled)
    told = np.searchsorted([line["second"] for line in lines], recording.seconds, side="right")
    return np.array(states)[told][recording.baseline :]


def _names(line: Line, sensor: str, among_first: int) -> bool:
    return "causes" not in line or sensor in blamed(line)[:among_first]


def ordinary(recording: Recording, watcher: Watcher) -> Figures:
    """A passing fault is found if drift fires during it or the next hour, and named if the last such alert
    has its sensor first. A lasting one must be told in time, and still stand at the end, among three causes.
    """
    lines, weeks = watcher(recording), recording.weeks(len(recording.table) - recording.baseline)
    faulty, planted = with_passing_faults(recording)
    fired = firings(watcher(faulty))
    told = [(sensor, _within(fired, start, DAY + HOUR)) for sensor, start in planted]
    named = [bool(own) and _names(own[-1], sensor, 1) for sensor, own in told]

    kept = []
    for faulty, kind, allowed in with_lasting_faults(recording):
        lasting = watcher(faulty)
        in_time = _within(firings(lasting, kind), recording.turning_point, allowed)
        at_end = firings({line["kind"]: line for line in lasting}.values(), None)
        kept.append(all(any(_names(line, recording.own[0], 3) for line in own) for own in (in_time, at_end)))
    return {
        "Time alerting": _standing(recording, lines).mean(),
        "Drift alerts a week": len(firings(lines)) / weeks,
        "Change notices a week": len(firings(lines, "change")) / weeks,
        "Planted found": np.mean([bool(own) for _, own in told]),
        "Named first": np.mean(named) if all("causes" in line for line in fired) else np.nan,
        "Lasting told and kept": np.mean(kept),
    }


def sees_loss(recording: Recording) -> float:
    """Whether bsimon, given the context, names a loss of output within a week, and never blames context."""
    if not recording.loss:
        return np.nan
    lines = replay(with_loss(recording), recording.context)[1]
    early = _within(firings(lines), recording.turning_point, WEEK)
    is_told = any(_names(line, recording.loss[0], 1) for line in early)
    return float(is_told and not any(name in recording.context for line in lines for name in blamed(line)))


def bsi_band(windows: WindowScores) -> Figures:
    """Of the windows that have an index. One without a band counts as having the widest."""
    known = windows[np.flatnonzero(np.isfinite(windows.bsi))]
    low, high = np.nan_to_num(known.bsi_low).clip(0, 1), np.nan_to_num(known.bsi_high, nan=1).clip(0, 1)
    return {
        "BSI band, median width": float(np.median(high - low)),
        "BSI within its band": np.mean((low <= known.bsi) & (known.bsi <= high)),
    }


def labelled(recording: Recording, watcher: Watcher) -> Figures:
    """An event is found if drift fires from six hours before it to an hour after, and stands during it or in
    that hour. Any other firing is false. BATADAL's attacks last for days, so its score counts settled drift.
    """
    lines, seconds = watcher(recording), recording.seconds[recording.baseline :]
    faulty, flags = recording.table["label"].to_numpy()[recording.baseline :] > 0, _standing(recording, lines)
    fired = np.unique([line["second"] for line in firings(lines)])
    found, is_false = [], np.ones(len(fired), bool)
    for start, stop in runs(faulty):
        deadline = seconds[stop - 1] + HOUR
        near = (seconds[start] - 6 * HOUR <= fired) & (fired <= deadline)
        found.append(near.any() and flags[start : np.searchsorted(seconds, deadline) + 1].any())
        is_false &= ~near
    figures = {
        "Events found": np.mean(found),
        "False alerts a week": is_false.sum() / recording.weeks(int((~faulty).sum())),
        "Healthy time alerting": flags[~faulty].mean(),
        "Row F1": f1(flags, faulty),
    }
    if recording.group == "batadal":
        figures["BATADAL score"] = batadal_score(_standing(recording, lines, with_settled=True), faulty)
    return figures


def batadal_score(flags: Flags, faulty: Flags) -> float:
    """The mean of how early attacks are found and of balanced accuracy (Taormina and others, 2018)."""
    attacks = [flags[start:stop] for start, stop in runs(faulty)]
    lateness = np.mean([own.argmax() / max(len(own) - 1, 1) if own.any() else 1 for own in attacks])
    accuracy = (flags[faulty].mean() + (~flags[~faulty]).mean()) / 2
    return float((1 - lateness + accuracy) / 2)


def judge(detector: str, recording: Recording) -> Figures:
    watcher = partial(alerts_of, detector)
    if recording.group != "ordinary":
        return labelled(recording, watcher)
    figures = ordinary(recording, watcher)
    if detector == "bsimon":
        figures |= {"Loss seen with context": sees_loss(recording), **bsi_band(replay(recording)[0])}
    return figures


def _cell(name: str, values: Sequence[float]) -> str:
    known = [value for value in values if not np.isnan(value)]
    if not known:
        return "-"
    return (
        f"{np.mean(known):.3f}"
        if name.endswith(("week", "F1", "score", "width"))
        else percent(np.mean(known))
    )


def print_group(recordings: Sequence[Recording], detectors: Sequence[str], each: bool) -> None:
    lines: list[tuple[str, list[Figures]]] = []
    for detector in detectors:
        own = [judge(detector, recording) for recording in recordings]
        if each and len(own) > 1:
            lines += [(f"{detector}, {r.name}", [one]) for r, one in zip(recordings, own, strict=True)]
        lines.append((f"**{detector}**", own))
    names = list(lines[0][1][0])
    print(f"{recordings[0].group}: {', '.join(recording.name for recording in recordings)}\n")
    print_table(
        ("Detector", *names),
        (
            (title, *(_cell(name, [one.get(name, np.nan) for one in own]) for name in names))
            for title, own in lines
        ),
    )


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, help="A detector, a group or a recording. Repeat for more.")
@click.option("--each", is_flag=True, help="Give each recording's figures too.")
def main(data: Path, only: tuple[str, ...], each: bool) -> None:
    try:
        recordings = read_recordings(data if (data / "sets.json").exists() else data / "field")
    except FileNotFoundError as error:
        raise click.BadParameter(str(error), param_hint="--data") from None
    known = [*DETECTORS, *GROUPS, *(recording.name for recording in recordings)]
    if unknown := [name for name in only if name not in known]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}", param_hint="--only")
    recordings = [r for r in recordings if r.group in only or r.name in only] or recordings
    for _, group in groupby(sorted(recordings, key=lambda r: GROUPS.index(r.group)), attrgetter("group")):
        print_group(list(group), chosen(DETECTORS, only), each)
    print_hardware()


if __name__ == "__main__":
    main()
