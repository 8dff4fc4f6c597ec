"""The frozen model that every learner returns."""

from dataclasses import dataclass

from bsimon.core.arrays import Floats, Ints
from bsimon.core.regimes.gaussians import Gaussians
from bsimon.core.regimes.partition import Partition


@dataclass(frozen=True)
class Regimes:
    """A baseline's regimes. Learned ones are numbered by how many rows they hold, most first."""

    count: int
    method: str
    """The learner's name, or "given"."""
    separated: bool
    """False where one mode of operation was cut into cells."""
    partition: Partition | None
    """None where the rows bring their own labels."""
    gaussians: Gaussians
    """One for each regime, then one for all rows."""

    def assign(self, points: Floats) -> Ints:
        """The regime (n,) of each of `points` (n, D), by the readings that it has and by no other row."""
        if self.partition is None:
            raise TypeError("Given regimes come with their rows and cannot be assigned.")
        return self.partition.assign(points)

    def fill(self, points: Floats, labels: Ints) -> Floats:
        """`points` (n, D), each missing reading replaced by what its row and regime lead one to expect.

        A label that is no regime of the baseline is filled from the baseline as a whole.
        """
        return self.gaussians.fill(points, labels)
