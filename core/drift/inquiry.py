"""A stream's evidence at the moment when its alert fires, laid out for naming causes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift.detector import Detector
from bsimon.core.drift.evidence import Evidence, rate_all
from bsimon.core.drift.limits import LENGTHS
from bsimon.core.results import Cause
from bsimon.core.scaler import Scaler

SIGNIFICANT = 3.5
"""In standard errors. Far less than firing takes, since few questions are asked once it has."""


class Scene(NamedTuple):
    evidence: Evidence
    reading: Floats
    """(D,) the stream's last point."""
    mode: int
    """That point's."""
    new_state: int
    """The last code that the baseline lacked."""
    indices: Floats
    """(3,) of the window."""


class Rank(IntEnum):
    """A cause of one rank can produce those of the ranks after it."""

    BROKEN = 0
    NOVEL = 1
    SENSOR = 2
    SHARES = 3
    ORDER = 4


class Suspect(NamedTuple):
    rank: Rank
    strength: float
    """1 or more if it, or an echo that it accounts for, is past its limit."""
    weight: float
    """Orders the suspects of one rank."""
    cause: Cause


class Reading(NamedTuple):
    """One signal, at the time scale that shows it best."""

    strength: float
    value: float
    usual: float


class Inquiry:
    """For S scales, M signals and N groups."""

    def __init__(self, detector: Detector, scaler: Scaler, scene: Scene) -> None:
        self.detector, self.layout, self.scaler, self.scene = detector, detector.layout, scaler, scene
        gauges, (sums, squares) = detector.gauges, scene.evidence.weights.T
        self.means = scene.evidence.means
        self.ratios = np.zeros_like(self.means)
        rate_all(gauges, scene.evidence, self.ratios)
        self.strength: Floats = self.ratios.max(axis=0)
        self.rows: Floats = np.maximum(sums**2 / np.maximum(squares, 1e-300), 1)
        """(S, N): the effective length of each average."""

        rows = np.repeat(self.rows, np.diff(gauges.begin), axis=1)
        node = np.minimum(np.rint(np.log(rows) / np.log(4)).astype(int), len(LENGTHS) - 1)
        self.errors: Floats = np.sqrt(np.take_along_axis(gauges.noise, node, axis=0) / rows)
        """(S, M): the standard error of each average while healthy."""
        z = self.means / self.errors
        self.significance: Floats = np.take_along_axis(z, np.abs(z).argmax(axis=0)[None], axis=0)[0]
        """(M,) in standard errors, at the scale where that is most."""

    def signal(self, group: int, offset: int) -> Reading:
        """Of a signal that is never negative."""
        signal = self.detector.gauges.begin[group] + offset
        strength = float(self.strength[signal])
        scale = (self.ratios if strength else np.abs(self.means) / self.errors)[:, signal].argmax()
        usual = float(self.detector.gauges.centre[signal])
        return Reading(strength, max(usual + float(self.means[scale, signal]), 0), usual)
