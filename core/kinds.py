"""The kinds of cause. Free of NumPy, so that reading a config stays quick."""

from typing import Literal

Kind = Literal[
    "occupancy",
    "volume",
    "position",
    "separation",
    "novelty",
    "transitions",
    "dynamics",
    "correlation",
    "stuck",
    "missing",
    "trend",
    "balance",
]
"""A stream's state holds causes by their place here, so a new kind goes last."""
