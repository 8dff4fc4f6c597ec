"""Steps that are planted in the ordinary recordings of the field trial, and accepted once they have fired.

Each recording gets twelve, of three deviations of the sensor's last four weeks. Each is accepted an hour, six
hours or a day after it fired. A twin runs through the same four weeks without any fault.

python -m benchmarks.accepting --data FOLDER
"""

from collections import Counter
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

import click
import numpy as np

from benchmarks.recordings import Recording, read_recordings
from benchmarks.report import print_table
from benchmarks.synthetic import DAY
from bsimon.core.arrays import Floats
from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.reading import read_table

_STEPS = 12


class Run:
    """A stream partway through a recording."""

    def __init__(self, config: ScoringConfig, rows: Batch) -> None:
        self.engine, self.rows, self.row, self._config = Engine(config, details=True), rows, 0, config

    def fork(self, sensor: str = "", added: Floats | None = None) -> "Run":
        """A copy, in whose later rows the `sensor` reads so much more."""
        values = self.rows.values.copy()
        if added is not None:
            values[:, self.rows.features.index(sensor)] += added
        other = Run(self._config, replace(self.rows, values=values))
        other.engine.load(self.engine.save().data, 0.0)
        other.row = self.row
        return other

    def drifts(self, until: int) -> list[Alert]:
        """Go on to that row."""
        lines, self.row = self.engine.ingest(self.rows[self.row : until], 0.0).alerts, until
        return [line for line in lines if line.firing and line.kind == "drift"]

    def standing(self) -> set[str]:
        return {alert.id for alert in self.engine.snapshot(0.0).firing}

    def do(self, action: str, argument: str | None) -> None:
        self.engine.act(methodcaller(action, argument), 0.0)


def one_step(recording: Recording, healthy: Run, number: int) -> Counter[str]:
    day, start, own = int(DAY / recording.period), healthy.row, recording.own
    rows, end = np.arange(len(healthy.rows)), start + 28 * day
    sensor, second = own[number % len(own)], own[(number + 1) % len(own)]
    sign = (-1) ** (number // 2)
    sizes = {name: 3 * sign * np.nanstd(recording.sensor(name)[start - 28 * day : start]) for name in own}
    run, fired = healthy.fork(sensor, sizes[sensor] * (rows >= start)), []
    while not fired and run.row < start + day:
        fired = run.drifts(run.row + day // 24)
    run.drifts(run.row + (day // 24, day // 4, day)[number // 4])
    if not fired or fired[0].id not in run.standing():
        return Counter()
    run.do("accept", fired[0].id)

    twin = [line.row for line in healthy.fork().drifts(end) if line.row > run.row]
    stays = [line.row for line in run.fork().drifts(end)]
    is_away = (rows >= start + 10 * day) & (rows < start + 20 * day)
    further = second, sizes[second] * (rows >= run.row + 2)
    found = {
        "Accepted": 1,
        "Quiet but where the twin alerts": all(any(abs(row - it) <= 2 * day for it in twin) for row in stays),
        "Drift alerts of the twin": len(twin),
        "If the step stays": len(stays),
        "If it goes and comes again": len(run.fork(sensor, -sizes[sensor] * is_away).drifts(end)),
        "Second faults that fire": bool(run.fork(*further).drifts(run.row + 2 * day)),
        "That fire in the twin": any(
            x.row > run.row for x in healthy.fork(*further).drifts(run.row + 2 * day)
        ),
    }
    run.drifts(run.row + day)
    run.do("undo", None)
    return Counter(found | {"Back after an undo": fired[0].id in run.standing()})


def trial(recording: Recording) -> Counter[str]:
    sections = {"baseline": {"size": recording.baseline}, "fields": {"context": recording.context}}
    config, day, total = ScoringConfig.model_validate(sections), int(DAY / recording.period), Counter[str]()
    healthy = Run(config, Batch.join(list(read_table(recording.table, config.fields))))
    starts = np.linspace(recording.baseline + 30 * day, len(healthy.rows) - 31 * day, _STEPS).astype(int)
    for number, start in enumerate(starts.tolist()):
        healthy.drifts(start)
        total.update(one_step(recording, healthy, number))
    return total


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    totals = {each.name: trial(each) for each in read_recordings(data / "field") if each.group == "ordinary"}
    lines = {name: [int(each[name]) for each in totals.values()] for name in next(iter(totals.values()))}
    print_table(("", *totals, "All"), ((name, *counts, sum(counts)) for name, counts in lines.items()))


if __name__ == "__main__":
    main()
