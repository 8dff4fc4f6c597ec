"""bsimon as a River anomaly detector."""

from importlib import import_module
from typing import Any

from bsimon.api.lazy import LazyMonitor, Record

try:
    from river import base
except ImportError as error:
    raise ImportError("bsimon.river needs River: pip install 'bsimon[river]'") from error

# River moved the class between releases that the extra allows.
_AnomalyDetector: Any = (
    getattr(base, "AnomalyDetector", None) or import_module("river.anomaly.base").AnomalyDetector
)


class Detector(_AnomalyDetector):  # type: ignore[misc]
    """Watches the rows that it is shown with `learn_one`. It takes the arguments of `bsimon.Monitor`.

    `score_one` gives the `drift` of the last window, or 0 before the first. 1 is the threshold.
    Drift is evidence about a stream and not about one row, so a row counts once `learn_one` has had it.
    """

    def __init__(self, baseline: Any = None, **options: Any) -> None:
        self.baseline, self.options = baseline, options
        self._monitor = LazyMonitor(baseline=baseline, **options)

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """The lines of `--alerts` so far."""
        return self._monitor.alerts()

    @property
    def rejected(self) -> dict[str, int]:
        """How many rows were skipped so far, by reason."""
        return self._monitor.rejected()

    def learn_one(self, x: Record) -> None:
        self._monitor.add(x)

    def score_one(self, x: Record) -> float:
        """Where there are several streams, `x` says which is meant."""
        return self._monitor.drift(x)
