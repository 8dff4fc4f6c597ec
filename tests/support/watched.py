"""One stream that a test feeds and acts on."""

from operator import methodcaller

import numpy as np

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from tests.support.engines import NAMES, SECOND, START, batch

HOUR, DAY = 12, 288
"""In rows, which are five minutes apart."""
ONSET = 20 * DAY


def healthy(days=60):
    """Four sensors with a deviation of 1.4, half of whose variance is shared."""
    random = np.random.default_rng(0)
    return 50 + random.normal(size=(days * DAY, 4)) + random.normal(size=(days * DAY, 1))


class Watched:
    """A stream, fed up to a row at a time. With `restarts`, it is saved and loaded around every call."""

    def __init__(self, values, states=None, restarts=False, seconds=300, **sections):
        self._sections = {"baseline": {"size": 14 * DAY}} | sections
        self._config = ScoringConfig.model_validate(self._sections)
        self.engine, self.row, self.lines = Engine(self._config, details=True), 0, []
        self._values, self._states, self._restarts, self._seconds = values, states, restarts, seconds

    def until(self, row=None, size=10**6):
        row, alerts = row or len(self._values), []
        for start in range(self.row, row, size):
            part = slice(start, min(start + size, row))
            times = START + self._seconds * SECOND * np.arange(part.start, part.stop)
            states = None if self._states is None else self._states[part]
            rows = batch(self._values[part], times, states=states, features=NAMES[: self._values.shape[1]])
            alerts += self.engine.ingest(rows, 1.0).alerts
        self.row = row
        return self._told(alerts)

    def do(self, action, *arguments):
        return self._told(self.engine.act(methodcaller(action, *arguments), 1.0).alerts)

    def on_alert(self, action, kind="drift"):
        return self.do(action, next(each.id for each in self.now.firing if each.kind == kind))

    def reload(self, **sections):
        self._config = ScoringConfig.model_validate(self._sections | sections)
        self._restart()

    @property
    def now(self):
        return self.engine.snapshot(1.0)

    def _told(self, alerts):
        self.lines += alerts
        if self._restarts:
            self._restart()
        return [(line.kind, line.reason or line.causes[0].feature) for line in alerts]

    def _restart(self):
        saved, self.engine = b"".join(self.engine.save().data), Engine(self._config, details=True)
        assert not self.engine.load(saved, 1.0).alerts
