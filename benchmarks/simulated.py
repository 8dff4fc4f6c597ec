"""False alarms and faults on simulated plants, with default settings. Every sensor has a unit of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click
import numpy as np

from benchmarks.detectors import DETECTORS, Detector
from benchmarks.incidents import MEMORIES, RARE_SHARE, SCOPES, Incident, incidents
from benchmarks.report import chosen, percent, print_hardware, print_table, whole
from bsimon.core.arrays import Floats
from bsimon.core.simulation import FAULT_KINDS, Plant

BUDGETS = (0.001, 0.01)
FAMILIES = {
    "white": Plant(),
    "ar-0.7": Plant(memory=0.7),
    "ar-0.9": Plant(memory=0.9),
    "ar-0.97": Plant(memory=0.97),
    "heavy-tails": Plant(memory=0.5, tails=3),
    "skew": Plant(memory=0.5, skew=1),
    "daily-cycle": Plant(memory=0.5, cycle=2),
    "quantised": Plant(memory=0.5, quantised=3),
    "mostly-zero": Plant(memory=0.5, bursty=2),
    "all-at-once": Plant(memory=0.9, tails=4, skew=0.5, cycle=1, quantised=2, bursty=2),
}
PARTS = ("healthy", "faults")
_MOST_REGIMES = 6


def time_alerting(detector: Detector, family: str, seeds: range, baseline: int, rows: int) -> Floats:
    """The share of each plant's rows that are flagged."""
    plants = (replace(FAMILIES[family], seed=seed, regimes=1 + seed % _MOST_REGIMES) for seed in seeds)
    return np.array([detector.after(baseline, plant.run(baseline + rows).values).mean() for plant in plants])


def print_healthy(
    seeds: dict[str, range], families: Sequence[str], baseline: int, rows: int, step: str
) -> None:
    """`seeds` has those of each detector."""
    for budget in BUDGETS:
        shares = [
            np.array([time_alerting(Detector(name, budget, step), f, own, baseline, rows) for f in families])
            for name, own in seeds.items()
        ]
        print(
            f"Healthy plants of 1 to {_MOST_REGIMES} regimes: the share of {rows:,} rows spent alerting, "
            f"after a baseline of {baseline:,}, at a budget of {percent(budget)}.\n"
        )
        print_table(
            ("Noise", *(f"{name}, {len(own)} seeds" for name, own in seeds.items())),
            [
                *(
                    (name, *(percent(own[at].mean(), 3) for own in shares))
                    for at, name in enumerate(families)
                ),
                ("**pooled**", *(percent(own.mean(), 3) for own in shares)),
                ("worst plant", *(percent(own.max(), 3) for own in shares)),
            ],
        )


def summarise(name: str, cases: Sequence[Incident]) -> tuple[str, ...]:
    found = [case for case in cases if np.isfinite(case.delay)]
    shares = np.mean(
        [(c.delay <= c.window, c.right_kind, c.right_kind and c.right_place) for c in cases], axis=0
    )
    mistaken = Counter(case.named or "no cause" for case in found if not case.right_kind)
    if not found:
        return name, *(percent(share, 0) for share in shares), *"-----"
    return (
        name,
        *(percent(share, 0) for share in shares),
        whole(np.median([case.delay for case in found])),
        f"{np.mean([case.alerts for case in found]):.2f}",
        whole(np.median([case.clearing for case in found])),
        whole(max(case.clearing for case in found)),
        ", ".join(f"{kind} ({times})" for kind, times in mistaken.most_common(3)),
    )


def fault_lines(seeds: range, baseline: int, step: str) -> Iterator[tuple[str, ...]]:
    every = []
    for scope in SCOPES:
        cases = [case for seed in seeds for case in incidents(seed, scope, baseline, step)]
        for kind in FAULT_KINDS:
            if own := [case for case in cases if case.kind == kind]:
                yield summarise(kind + scope, own)
        every += cases
    yield summarise("**pooled**", every)


def print_faults(seeds: range, baseline: int, step: str) -> None:
    print(
        f"Faults that last two windows, on {len(seeds)} plants with AR(1) noise of {MEMORIES} in turn, "
        f"after a baseline of {baseline:,} rows. Visits last 40 rows. "
        f"A rare regime has {percent(RARE_SHARE, 0)} of the rows. "
        "Shares are of all faults; the other figures are of those found while they lasted. "
        "Lengths are medians, in rows; `never` is not within two windows.\n"
    )
    found = ("Found within a window", "First cause: right kind", "and sensor and regime")
    course = ("Delay", "Alerts, mean", "Until clear", "at worst", "Mistaken for")
    print_table(("Fault", *found, *course), fault_lines(seeds, baseline, step))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seeds", default=24, help="Plants in each family, and for each fault.")
@click.option("--peer-seeds", default=6, help="Plants in each family for the peers.")
@click.option("--first-seed", default=0, help="Change it for plants that have shaped nothing.")
@click.option("--baseline", default=5_000, help="Rows to learn from.")
@click.option("--rows", default=20_000, help="Healthy rows to watch on each plant.")
@click.option("--step", default="auto", help="bsimon's step, in rows.")
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*PARTS, *DETECTORS, *FAMILIES]),
    help="A part, or a detector or a family of the healthy part. Repeat for more.",
)
def main(
    seeds: int, peer_seeds: int, first_seed: int, baseline: int, rows: int, step: str, only: tuple[str, ...]
) -> None:
    parts, detectors, families = (chosen(names, only) for names in (PARTS, DETECTORS, FAMILIES))
    own, peers = (range(first_seed, first_seed + count) for count in (seeds, peer_seeds))
    if "healthy" in parts:
        print_healthy(
            {name: own if name == "bsimon" else peers for name in detectors}, families, baseline, rows, step
        )
    if "faults" in parts:
        print_faults(own, baseline, step)
    print_hardware()


if __name__ == "__main__":
    main()
