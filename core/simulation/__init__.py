"""A simulated plant with known regimes and faults, for the demo, the tests and the benchmarks."""

from bsimon.core.simulation.faults import FAULT_KINDS, Fault
from bsimon.core.simulation.plant import Plant, Run

__all__ = ["FAULT_KINDS", "Fault", "Plant", "Run"]
