"""The file that `bsimon learn` writes."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.baseline import Baseline
from core.settings import Settings
from monitor.state.archive import Archive


@dataclass(frozen=True)
class NamedBaseline:
    """A baseline, with the names that its indices stand for."""

    baseline: Baseline
    features: tuple[str, ...]
    states: tuple[str, ...]
    """The given labels, by code; empty if the regimes were learned."""
    settings: Settings
    """As it was learned. They hold for whatever a later user of the baseline leaves unset."""
    volumes: Mapping[str, float] | None = None
    """By label, if the user gave them."""


BASELINE_FILE = Archive("baseline", 1, NamedBaseline)
