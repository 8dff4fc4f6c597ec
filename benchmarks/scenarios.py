"""Simulated histories on which a monitor with no settings at all must be quiet, and yet not blind."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from inspect import getdoc

import click
import numpy as np

from benchmarks.alerts import Line, blamed, delay, during, firings, stands
from benchmarks.cusum import Cusum
from benchmarks.engines import batch, watch
from benchmarks.report import chosen, percent, print_hardware, print_table, whole
from benchmarks.synthetic import DAY, HOUR, WEEK, DoubleWell, fits_and_starts, shift_work, stamps
from bsimon.core.arrays import Floats
from bsimon.core.simulation import Fault, Plant
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.scoring import AlertsConfig, ScoringConfig
from bsimon.monitor.engine.engine import Engine

Figures = Iterator[dict[str, str]]
BUDGET = AlertsConfig().false_alarm_rate
_MEMORIES = (0.0, 0.5, 0.9)


def _alerts(rows: Batch) -> list[Line]:
    return watch(Engine(ScoringConfig()), rows)[1]


def _verdict(passes: object) -> dict[str, str]:
    return {"Passes": "yes" if passes else "**no**"}


def shifts(seeds: range) -> Figures:
    """Four weeks at 1 Hz of day shifts, night shifts and weekends, from a Monday morning.

    Drift may fire four times in the first two weeks, and must keep the budget after. In a second run, one
    sensor reads four deviations high for two hours on the third Wednesday, which must be found.
    """
    start, stop = 2 * WEEK + 2 * DAY + 2 * HOUR, 2 * WEEK + 2 * DAY + 4 * HOUR
    for seed in seeds:
        rows = batch(shift_work(seed, 4 * WEEK), times=stamps(4 * WEEK, 1))
        engine, twin = Engine(ScoringConfig()), Engine(ScoringConfig())
        lines = watch(engine, rows[:start])[1]
        twin.load(b"".join(engine.save().data), 0.0)
        lines += watch(engine, rows[start:])[1]

        sensor, faulty = seed % len(rows.features), rows[np.arange(start, stop)]
        faulty.values[:, sensor] += 4 * Plant(seed).layout.units[sensor]
        told = firings(watch(twin, faulty)[1])
        young, later = len(firings(during(lines, 0, 2 * WEEK))), stands(lines, len(rows))[2 * WEEK :].mean()
        yield {
            "Seed": str(seed),
            "Drift alerts, weeks 1 and 2": str(young),
            "Alerting, weeks 1 and 2": percent(stands(lines, 2 * WEEK).mean()),
            "Alerting after": percent(later, 3),
            "Change notices": str(len(firings(lines, "change"))),
            "Changed after": percent(stands(lines, len(rows), "change")[2 * WEEK :].mean()),
            "Fault found after, s": whole(delay(told, start)),
            "Named first": "yes" if told and blamed(told[0])[:1] == [rows.features[sensor]] else "no",
        } | _verdict(young <= 4 and later <= BUDGET and told)


def markov(seeds: range) -> Figures:
    """A walk in a double well, in equilibrium for 400 of its slowest timescales. Only its states are given.

    It must be watched within 150 timescales, and then alert at most 2 % of the time. After that the wells
    tilt, so that one holds 98 % of the rows, for 100 timescales.
    """
    for seed in seeds:
        random = np.random.default_rng(seed)
        timescale = int(random.integers(2_000, 4_000))
        well, healthy = DoubleWell.with_timescale(timescale), 400 * timescale
        states = well.walk(random, healthy)
        states = np.append(states, replace(well, tilt=2).walk(random, 100 * timescale, states[-1]))
        labels = Labels(states, tuple(map(str, range(len(well.energies)))))
        engine = Engine(ScoringConfig.model_validate({"fields": {"state": "state"}}))
        windows, lines = watch(engine, Batch((), np.zeros((len(states), 0)), states=labels))

        watched = int(windows.row[np.isfinite(windows.drift)].min(initial=healthy - 1))
        alerting = stands(lines, healthy)[watched:].mean()
        yield {
            "Seed": str(seed),
            "Timescale, rows": whole(timescale),
            "Watched after, timescales": f"{watched / timescale:.1f}",
            "Alerting": percent(alerting, 2),
            "Drift alerts": str(len(firings(during(lines, 0, healthy)))),
            "Changed": percent(stands(lines, healthy, "change")[watched:].mean()),
            "Tilt found after, timescales": whole(delay(lines, healthy) / timescale),
        } | _verdict(watched <= 150 * timescale and alerting <= 0.02)


def _with_burst(plant: Plant, start: int, length: int, is_between: bool) -> Floats:
    if not is_between:
        return replace(plant, faults=(Fault("novelty", start, start + length, 1),)).run(start + 500).values
    values, labels = plant.run(start + 500)
    centres, burst = plant.layout.centres * plant.layout.units, slice(start, start + length)
    values[burst] += centres[:2].mean(axis=0) - centres[labels[burst]]
    return values


def burst(seeds: range) -> Figures:
    """One short burst of rows that fit no regime, 1,000 to 10,000 rows after the baseline.

    It lies at a new place, or midway between two regimes, where each sensor is within its usual range. Drift
    must fire within 200 rows of its start.
    """
    for is_between in (False, True):
        for length in (10, 20):
            delays = []
            for seed in seeds:
                start = int(np.random.default_rng(seed).integers(3_000, 12_000))
                values = _with_burst(Plant(seed, memory=_MEMORIES[seed % 3]), start, length, is_between)
                delays.append(delay(_alerts(batch(values)), start, start + 200))
            yield {
                "Where": "between regimes" if is_between else "a new place",
                "Rows": str(length),
                "Found": f"{np.isfinite(delays).sum()} of {len(seeds)}",
                "Median delay, rows": whole(np.median(delays)),
            } | _verdict(np.isfinite(delays).all())


def cusum(seeds: range) -> Figures:
    """From row 20,000 on, one regime's visits last four times as long, or regimes come in reverse order.

    bsimon may take twice as long as a CUSUM that is told the true regimes and the fault, and is over its
    limit for the same share of healthy time. Delays are medians, in rows.
    """
    start, rows = 20_000, 30_000
    for dwell in (8, 40):
        for kind in ("occupancy", "transitions"):
            fault = Fault(kind, start)
            oracle, results = Cusum.told(Plant(seeds[0], dwell=dwell), fault, BUDGET), []
            for seed in seeds:
                run = Plant(seed, dwell=dwell, memory=_MEMORIES[seed % 3], faults=(fault,)).run(rows)
                lines = _alerts(batch(run.values))
                healthy = stands(lines, start)[2_000:].mean()
                results.append((delay(lines, start), oracle.delay(run.labels, start), healthy))
            own, best, _ = np.median(results, axis=0)
            yield {
                "Fault": kind,
                "Visits, rows": str(dwell),
                "Found": f"{np.isfinite(results)[:, 0].sum()} of {len(seeds)}",
                "bsimon": whole(own),
                "CUSUM": whole(best),
                "Ratio": f"{own / best:.2f}",
                "bsimon's healthy time alerting": percent(np.mean([each[2] for each in results]), 3),
            } | _verdict(own <= 2 * best)


def growing(seeds: range) -> Figures:
    """A row a minute: four healthy weeks, and then five days in which a sensor climbs by fits and starts.

    Drift must stand for most of those days, and at their end.
    """
    healthy, faulty = 4 * WEEK // 60, 5 * DAY // 60
    for seed in seeds:
        plant, sensor = Plant(seed, regimes=1 + seed % 3, memory=0.7, cycle=1), seed % 8
        values, sizes = plant.run(healthy + faulty).values, fits_and_starts(seed, faulty, HOUR // 60)
        values[healthy:, sensor] += sizes * plant.layout.units[sensor]
        lines = _alerts(batch(values, times=stamps(len(values), 60)))
        drifting = stands(lines, len(values))[healthy:]
        yield {
            "Seed": str(seed),
            "Last size, deviations": whole(sizes[-1]),
            "Drift stands": percent(drifting.mean()),
            "At the end": "yes" if drifting[-1] else "no",
            "Drift alerts": str(len(firings(during(lines, healthy)))),
            "Settled": str(sum(line.get("reason") == "settled" for line in during(lines, healthy))),
        } | _verdict(drifting.mean() > 0.5 and drifting[-1])


SCENARIOS: dict[str, tuple[Callable[[range], Figures], int]] = {
    "shifts": (shifts, 2),
    "markov": (markov, 4),
    "burst": (burst, 12),
    "cusum": (cusum, 60),
    "growing": (growing, 6),
}
"""Each with its usual number of seeds."""


@click.command(help=__doc__)
@click.option("--seeds", type=click.IntRange(1), help="How many for each scenario. Default: 2 to 60.")
@click.option("--first-seed", type=click.IntRange(0), help="To repeat a run. Default: a fresh one.")
@click.option("--only", multiple=True, type=click.Choice(list(SCENARIOS)), help="Repeat for more.")
def main(seeds: int | None, first_seed: int | None, only: tuple[str, ...]) -> None:
    first = secrets.randbelow(10**6) if first_seed is None else first_seed
    print(f"Seeds from {first}.\n")
    for scenario, usual in (SCENARIOS[name] for name in chosen(SCENARIOS, only)):
        print(f"{getdoc(scenario)}\n", flush=True)
        lines = list(scenario(range(first, first + (seeds or usual))))
        print_table(list(lines[0]), (list(line.values()) for line in lines))
    print_hardware()


if __name__ == "__main__":
    main()
