"""What can go wrong with a simulated plant."""

from dataclasses import dataclass

from bsimon.core.arrays import Flags, Ints

_DEFAULT_SIZES = {
    "occupancy": 4.0,
    "volume": 2.0,
    "position": 3.0,
    "separation": 0.6,
    "novelty": 0.2,
    "transitions": 1.0,
    "dynamics": 0.9,
    "correlation": 1.0,
    "stuck": 1.0,
    "missing": 1.0,
    "trend": 3.0,
}
FAULT_KINDS = tuple(_DEFAULT_SIZES)


@dataclass(frozen=True)
class Fault:
    """A change in rows `start` to `stop`, counted from 0. Its `size` means, by kind:

    occupancy: how many times longer the regime's visits last. volume: how many times wider the noise is.
    position: the shift, in standard deviations of the noise. separation: the share of the gap that closes
    between the regime and its nearest neighbour. novelty: the share of rows spent in a new regime.
    transitions: the share of moves made in the reverse order; shares and dwell times stay. dynamics: the new
    autocorrelation; spreads and correlations stay, so of one feature only the noise that it does not share
    changes. correlation: 1 cuts the feature's ties to the others and 2 reverses them; its spread stays.
    stuck: nothing. missing: the share of readings lost. trend: standard deviations per 1,000 rows.
    """

    kind: str
    start: int
    stop: int | None = None
    size: float | None = None
    """None is a size that is plain to see."""
    regime: int | None = None
    """None is every regime, or regime 0 for occupancy and separation. Transitions concern them all."""
    feature: int | None = 0
    """None is every feature."""

    def __post_init__(self) -> None:
        if self.kind not in FAULT_KINDS:
            raise ValueError(f"There is no fault {self.kind!r}. Choose from {', '.join(FAULT_KINDS)}.")

    def size_on(self, memory: float) -> float:
        """The size on a plant whose noise has the autocorrelation `memory`."""
        if self.size is not None:
            return self.size
        return 0.0 if self.kind == "dynamics" and memory > 0.5 else _DEFAULT_SIZES[self.kind]

    def during(self, rows: Ints) -> Flags:
        """Which of the numbered `rows` lie between its start and its stop."""
        return (rows >= self.start) & (self.stop is None or rows < self.stop)

    def hits(self, rows: Ints, labels: Ints) -> Flags:
        """Which of the numbered `rows` also lie in its regime."""
        return self.during(rows) & (self.regime is None or labels == self.regime)

    @property
    def columns(self) -> slice:
        return slice(None) if self.feature is None else slice(self.feature, self.feature + 1)
