"""Learning regimes from plain values, as a baseline does."""

from bsimon.core.regimes.learn import learn_regimes
from bsimon.core.scaler import fit_scaler


class Learned:
    def __init__(self, values, method="auto", count=None, standardise=True, breaks=None, usable=None):
        self.scaler = fit_scaler(values, standardise)
        self.points = self.scaler.standardise(values)
        self.regimes = learn_regimes(
            self.points, self.scaler, breaks, count=count, method=method, usable=usable
        )
        self.labels = self.regimes.assign(self.points)

    def assign(self, values):
        return self.regimes.assign(self.scaler.standardise(values))

    @property
    def modes(self):
        """How many modes of operation were found: cells count as one."""
        return self.regimes.count if self.regimes.separated else 1
