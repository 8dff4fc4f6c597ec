"""One way to put a task to bsimon or to a peer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.engines import batch, engine_on, fleet, learn, replay, standing
from benchmarks.peers import PEERS
from bsimon.core.arrays import Flags, Floats
from bsimon.monitor.config.scoring import AlertsConfig, ScoringConfig
from bsimon.monitor.engine.engine import Engine

DETECTORS = ("bsimon", *PEERS)


@dataclass(frozen=True)
class Detector:
    """It sees readings, never labels. A row is flagged if an alert stood when it had come in."""

    name: str
    budget: float = AlertsConfig().false_alarm_rate
    step: int | str = 1
    """bsimon's. The peers judge every row."""

    def after(self, baseline: int, values: Floats) -> Flags:
        """Flags for the rows of one recording that follow its first `baseline`."""
        if self.name in PEERS:
            return self.against([values[:baseline]], [values[baseline:]])[0]
        engine = Engine(ScoringConfig.model_validate({"baseline": {"size": baseline}, **self._sections}))
        windows, _ = replay(engine, batch(values))
        assert windows.row[0] < 2 * baseline, "the first rows gave no baseline"
        return standing(windows, 0, len(values))[baseline:]

    def against(self, healthy: Sequence[Floats], watched: Sequence[Floats]) -> list[Flags]:
        """Flags for each watched recording, on one baseline from all the healthy ones."""
        if self.name in PEERS:
            return PEERS[self.name](np.concatenate(healthy), watched, self.budget)
        windows, _ = replay(engine_on(learn(fleet(healthy)), **self._sections), fleet(watched))
        return [standing(windows, stream, len(rows)) for stream, rows in enumerate(watched)]

    @property
    def _sections(self) -> dict[str, object]:
        return {"window": {"step": self.step}, "alerts": {"false_alarm_rate": self.budget}}
