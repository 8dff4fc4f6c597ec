"""What a seed fixes about a plant: its sensors, and where its regimes lie."""

from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Floats

FACTORS = 2
"""Sources of noise that all sensors share."""

# Name, usual reading, and the standard deviation of its noise.
_SENSORS = (
    ("vibration", 4.5, 0.08),
    ("temperature", 68.0, 0.4),
    ("pressure", 520_000.0, 3_500.0),
    ("flow", 0.042, 0.0005),
    ("current", 31.0, 0.3),
    ("speed", 1_480.0, 6.0),
    ("torque", 210.0, 2.5),
    ("voltage", 400.0, 0.9),
)


@dataclass(frozen=True)
class PlantLayout:
    """K regimes and one more, which only a novelty visits. Lengths are in typical deviations of the noise."""

    names: tuple[str, ...]
    offsets: Floats
    """(d,) in each sensor's unit, as are `units`."""
    units: Floats
    centres: Floats
    """(K + 1, d)"""
    spreads: Floats
    """(K + 1, d)"""
    loadings: Floats
    """(K + 1, FACTORS, d) of the shared noise; each sensor's own makes up a variance of 1."""
    phases: Floats
    """(d,) of the daily cycle."""


def draw_layout(random: np.random.Generator, features: int, regimes: int, separation: float) -> PlantLayout:
    """The two nearest regimes are `separation` apart, and the new one is no nearer to any."""
    names, offsets, units = zip(*(_SENSORS[j % len(_SENSORS)] for j in range(features)), strict=True)
    numbered = [
        name + (f"_{j // len(_SENSORS) + 1}" if j >= len(_SENSORS) else "") for j, name in enumerate(names)
    ]

    candidates = random.uniform(-1, 1, (8 * (regimes + 1), features))
    chosen, gaps = [0], np.full(len(candidates), np.inf)
    for _ in range(regimes):
        gaps = np.minimum(gaps, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
        chosen.append(int(gaps.argmax()))
    centres = candidates[[*chosen[1:], chosen[0]]]
    known = centres[: max(regimes, 2)]
    nearest = min(np.linalg.norm(known[:k] - known[k], axis=1).min() for k in range(1, len(known)))
    centres = (centres - centres[:regimes].mean(axis=0)) * separation / nearest
    while np.linalg.norm(centres[:-1] - centres[-1], axis=1).min() < 0.999 * separation:
        centres[-1] += separation / 10 / np.sqrt(features)

    shape = (regimes + 1, features)
    angles = random.uniform(0, 2 * np.pi, features) + random.normal(0, 0.4, shape)
    shared = np.sqrt(random.uniform(0.5, 0.8, shape))
    return PlantLayout(
        names=tuple(numbered),
        offsets=np.array(offsets),
        units=np.array(units),
        centres=centres,
        spreads=random.uniform(0.8, 1.25, (regimes + 1, 1)) * random.uniform(0.85, 1.15, shape),
        loadings=np.stack([shared * np.cos(angles), shared * np.sin(angles)], axis=1),
        phases=random.uniform(0, 2 * np.pi, features),
    )
