"""A machine that switches between regimes, read by noisy sensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.simulation.faults import Fault
from bsimon.core.simulation.layout import FACTORS, PlantLayout, draw_layout

_CHUNK = 2_048
"""Rows are always made so many at a time, so that they do not depend on how they are asked for."""
_BURST_THRESHOLD = 1.3


class Run(NamedTuple):
    values: Floats
    """(n, d) in each sensor's unit."""
    labels: Ints
    """(n,) the true regime. That of a novelty is numbered after the plant's own."""


@dataclass(frozen=True)
class Plant:
    """The same settings give the same rows, and a fault changes none before its start.

    >>> Plant(seed=1, faults=(Fault("stuck", start=3_000),)).run(5_000).values.shape
    (5000, 8)
    """

    seed: int = 0
    features: int = 8
    regimes: int = 4
    dwell: float = 40.0
    """The mean length of a visit, in rows. Visits are equally frequent; a rarer regime's are shorter."""
    order: float = 0.8
    """The share of moves that go on to the next regime by rule. The rest go to any other."""
    rare: float | None = None
    """The last regime's share of the rows."""
    separation: float = 14.0
    """The distance between the nearest two regimes, in standard deviations of the noise."""
    memory: float = 0.0
    """The noise's autocorrelation from one row to the next."""
    tails: float | None = None
    """Degrees of freedom, above 2, of Student shocks. None is Gaussian."""
    skew: float = 0.0
    """From 0 to 1."""
    cycle: float = 0.0
    """The amplitude of a daily cycle, in standard deviations of the noise."""
    day: int = 1_440
    """In rows."""
    quantised: int = 0
    """How many sensors, before the bursty ones, read in steps of two standard deviations."""
    bursty: int = 0
    """How many sensors, from the last, read zero nine times in ten, whatever the regime."""
    faults: tuple[Fault, ...] = ()
    machine: int = 0
    """Machines of one seed have the same regimes, and histories of their own."""

    def __post_init__(self) -> None:
        for fault in self.faults:
            least = {"transitions": 3, "occupancy": 2, "separation": 2}.get(fault.kind, 1)
            if self.regimes < least:
                raise ValueError(f"A fault of {fault.kind} needs at least {least} regimes.")
            if (fault.regime or 0) >= self.regimes or (fault.feature or 0) >= self.features:
                raise ValueError(f"The plant lacks the regime or the feature of {fault}.")

    @cached_property
    def layout(self) -> PlantLayout:
        return draw_layout(
            np.random.default_rng([self.seed, 0]), self.features, self.regimes, self.separation
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def shares(self) -> Floats:
        """(K,) each regime's share of a healthy plant's rows, largest first."""
        shares = np.linspace(2.5, 1.0, self.regimes)
        if self.rare is not None and self.regimes > 1:
            shares[-1] = shares[:-1].sum() * self.rare / (1 - self.rare)
        dwells = np.maximum(self.dwell * shares / shares.mean(), 1.0) if self.dwell > 1 else shares**0
        return np.asarray(dwells / dwells.sum())

    def run(self, rows: int) -> Run:
        """The first `rows` rows."""
        return next(self.blocks(rows))

    def blocks(self, size: int) -> Iterator[Run]:
        """The same rows without end, `size` at a time."""
        history = _History(self)
        rest = history.advance()
        while True:
            if len(rest.labels) < size:
                chunks = [rest, *(history.advance() for _ in range(len(rest.labels), size, _CHUNK))]
                rest = Run(*(np.concatenate(part) for part in zip(*chunks, strict=True)))
            yield Run(rest.values[:size], rest.labels[:size])
            rest = Run(rest.values[size:], rest.labels[size:])


class _History:
    """One machine's state as it runs. It draws the same random numbers whatever the faults."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._random = np.random.default_rng([plant.seed, 1, plant.machine])
        self._rows = np.arange(-_CHUNK, 0)
        self._regime = 0
        # Each sensor's own noise, then the shared factors, then a spare that stands in for them.
        self._sources = self._random.standard_normal(plant.features + FACTORS + 1)
        self._held: dict[Fault, Floats] = {}

    def advance(self) -> Run:
        self._rows = self._rows + _CHUNK
        labels = self._switch()
        noise = self._noise(labels)
        return Run(self._read(self._levels(labels, noise), noise, labels), labels)

    def _faults(self, kind: str) -> list[tuple[Fault, float]]:
        plant = self._plant
        return [(fault, fault.size_on(plant.memory)) for fault in plant.faults if fault.kind == kind]

    def _switch(self) -> Ints:
        plant, rows = self._plant, self._rows
        leave, by_rule, anywhere, backwards = self._random.random((4, _CHUNK))
        moves = np.where(by_rule < plant.order, 1, 1 + (anywhere * (plant.regimes - 1)).astype(np.int64))
        for fault, size in self._faults("transitions"):
            moves[fault.during(rows) & (backwards < size)] *= -1
        dwells = np.tile(plant.shares * plant.regimes * plant.dwell, (_CHUNK, 1))
        for fault, size in self._faults("occupancy"):
            dwells[fault.during(rows), fault.regime or 0] *= size

        labels = np.empty(_CHUNK, np.int64)
        self._regime = _walk(self._regime, leave, dwells, moves, labels)
        for fault, size in self._faults("novelty"):
            visiting = (rows - fault.start) * size / max(plant.dwell / 2, 1) % 1 < size
            labels[fault.hits(rows, labels) & visiting] = plant.regimes
        return labels

    def _noise(self, labels: Ints) -> Floats:
        """(n, d) of unit variance."""
        plant, rows = self._plant, self._rows
        sources = self._random.standard_normal((_CHUNK, len(self._sources)))
        if plant.tails is not None:
            sources *= np.sqrt((plant.tails - 2) / self._random.chisquare(plant.tails, (_CHUNK, 1)))
        memory = np.full(sources.shape, plant.memory, float)
        for fault, size in self._faults("dynamics"):
            memory[fault.hits(rows, labels), fault.columns] = size
        _remember(self._sources, memory, sources)

        own, factors, spare = np.split(sources, [plant.features, -1], axis=1)
        shared = np.einsum("nf,nfd->nd", factors, plant.layout.loadings[labels])
        strength = np.linalg.norm(plant.layout.loadings, axis=1)[labels]
        for fault, size in self._faults("correlation"):
            at, kept = (fault.hits(rows, labels), fault.columns), 1 - size
            shared[at] = kept * shared[at] + np.sqrt(1 - kept**2) * (strength * spare)[at]
        noise = shared + np.sqrt(1 - strength**2) * own
        if plant.skew:
            # For a Gaussian x, hypot(1, x) has mean 1.3545 and variance 0.1652.
            noise = (noise + plant.skew * (np.hypot(1, noise) - 1.3545)) / np.sqrt(1 + 0.1652 * plant.skew**2)
        for fault, size in self._faults("volume"):
            noise[fault.hits(rows, labels), fault.columns] *= size
        return np.asarray(noise)

    def _levels(self, labels: Ints, noise: Floats) -> Floats:
        """(n, d) what perfect sensors would read, in typical deviations of the noise."""
        plant, layout, rows = self._plant, self._plant.layout, self._rows
        for fault, size in self._faults("position"):
            noise[fault.hits(rows, labels), fault.columns] += size
        for fault, size in self._faults("trend"):
            hit = fault.hits(rows, labels)
            noise[hit, fault.columns] += size * (rows[hit, None] - fault.start) / 1_000

        levels = layout.centres[labels] + layout.spreads[labels] * noise
        for fault, size in self._faults("separation"):
            regime = fault.regime or 0
            gaps = layout.centres[:-1] - layout.centres[regime]
            neighbour = np.argsort(np.linalg.norm(gaps, axis=1))[1]
            levels[fault.during(rows) & (labels == regime)] += size / 2 * gaps[neighbour]
            levels[fault.during(rows) & (labels == neighbour)] -= size / 2 * gaps[neighbour]
        if plant.cycle:
            levels += plant.cycle * np.sin(2 * np.pi * rows[:, None] / plant.day + layout.phases)
        return np.asarray(levels)

    def _read(self, levels: Floats, noise: Floats, labels: Ints) -> Floats:
        plant, layout, rows = self._plant, self._plant.layout, self._rows
        first_bursty = max(plant.features - plant.bursty, 0)
        stepped = slice(max(first_bursty - plant.quantised, 0), first_bursty)
        levels[:, stepped] = 2 * np.round(levels[:, stepped] / 2)
        values = layout.offsets + layout.units * levels
        bursts = noise[:, first_bursty:] - _BURST_THRESHOLD
        values[:, first_bursty:] = np.where(bursts > 0, layout.offsets[first_bursty:] * (1 + bursts), 0.0)

        for fault, _ in self._faults("stuck"):
            hit = fault.hits(rows, labels)
            if hit.any():
                values[hit, fault.columns] = self._held.setdefault(fault, values[hit, fault.columns][0])
        chance = self._random.random(_CHUNK)
        for fault, size in self._faults("missing"):
            values[fault.hits(rows, labels) & (chance < size), fault.columns] = np.nan
        return np.asarray(values)


@kernel
def _walk(regime: int, leave: Floats, dwells: Floats, moves: Ints, labels: Ints) -> int:
    for row in range(len(labels)):
        labels[row] = regime
        if leave[row] * dwells[row, regime] < 1:
            regime = (regime + moves[row]) % dwells.shape[1]
    return regime


@kernel
def _remember(state: Floats, memory: Floats, shocks: Floats) -> None:
    """Turn `shocks` (n, s) into first-order autoregressions of the same variance, going on from `state`."""
    for row in range(len(shocks)):
        for source in range(len(state)):
            kept = memory[row, source]
            state[source] = kept * state[source] + np.sqrt(1 - kept * kept) * shocks[row, source]
            shocks[row, source] = state[source]
