"""bsimon as a River anomaly detector."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

from bsimon.api.live import Monitor
from bsimon.monitor.formats.names import split

try:
    from river import base
except ImportError as error:
    raise ImportError("bsimon.river needs River: pip install 'bsimon[river]'") from error

# River moved the class between releases that the extra allows.
_AnomalyDetector: Any = (
    getattr(base, "AnomalyDetector", None) or import_module("river.anomaly.base").AnomalyDetector
)
_MOST_WAITING = 4_096


class Detector(_AnomalyDetector):  # type: ignore[misc]
    """Watches the rows that it is shown with `learn_one`. It takes the arguments of `bsimon.Monitor`.

    `score_one` gives the `drift` of the last window, or 0 before the first. 1 is the threshold.
    Drift is evidence about a stream and not about one row, so a row counts once `learn_one` has had it.
    """

    def __init__(self, baseline: Any = None, **options: Any) -> None:
        self.baseline, self.options = baseline, options
        self._monitor = Monitor(baseline=baseline, **options)
        self._waiting: list[dict[Hashable, Any]] = []
        self._no_readings: dict[Hashable, None] = {}
        """Every name so far, since a table that lacks a column is taken for a mistake."""
        self._drift: dict[str, float] = {}
        self._rows, self._due = Counter[str](), Counter[str]()
        """For each stream: how many rows it has been shown, and the first that could change its score."""
        self._alerts: list[dict[str, Any]] = []

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """The lines of `--alerts` so far."""
        self._catch_up()
        return self._alerts

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        """Rows wait until a score depends on them, as many at once cost little more than one."""
        self._no_readings |= dict.fromkeys(x)
        self._waiting.append({**self._no_readings, **x})
        self._rows[self._stream_of(x)] += 1
        if len(self._waiting) >= _MOST_WAITING:
            self._catch_up()

    def score_one(self, x: Mapping[Hashable, Any]) -> float:
        """With the option `key`, `x` says which stream is meant."""
        stream = self._stream_of(x)
        if self._rows[stream] >= self._due[stream]:
            self._catch_up()
            self._due[stream] = self._monitor._next_window_row(stream)
        return self._drift.get(stream, 0.0)

    def _stream_of(self, x: Mapping[Hashable, Any]) -> str:
        key = self._monitor._config.fields.key
        return ",".join(str(x[name]).strip() for name in _key_columns(key, tuple(x))) if key else ""

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = self._waiting, []
        results = self._monitor.update(rows)
        self._alerts += results.alerts
        windows = results.windows
        self._drift |= {
            key: drift or 0.0 for key, drift in zip(windows["stream"], windows["drift"], strict=True)
        }


@lru_cache(maxsize=64)
def _key_columns(key: str, columns: tuple[Hashable, ...]) -> list[Hashable]:
    """Found as the decoder finds them: several, and in any letter case."""
    named = {str(column): column for column in columns}
    return [named[name] for name in split(key, named, True) if name in named]
