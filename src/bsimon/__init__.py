"""A streaming drift monitor for sensor and Markov-state data. docs/replay.md describes these names.

Each is imported when it is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bsimon.api.arguments import InputError as InputError
    from bsimon.api.baseline import Baseline as Baseline
    from bsimon.api.baseline import learn as learn
    from bsimon.api.history import Replay as Replay
    from bsimon.api.history import replay as replay
    from bsimon.api.live import Monitor as Monitor
    from bsimon.api.measures import balance as balance
    from bsimon.api.measures import bsi_score as bsi_score
    from bsimon.api.measures import score as score
    from bsimon.api.results import Results as Results

_MODULES = {
    "Baseline": "baseline",
    "InputError": "arguments",
    "Monitor": "live",
    "Replay": "history",
    "Results": "results",
    "balance": "measures",
    "bsi_score": "measures",
    "learn": "baseline",
    "replay": "history",
    "score": "measures",
}
__all__ = [
    "Baseline",
    "InputError",
    "Monitor",
    "Replay",
    "Results",
    "balance",
    "bsi_score",
    "learn",
    "replay",
    "score",
]


def __dir__() -> list[str]:
    return [*__all__, "river"]


if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name == "river":
            return import_module("bsimon.river")
        if name not in _MODULES:
            raise AttributeError(f"module 'bsimon' has no attribute {name!r}")
        return getattr(import_module(f"bsimon.api.{_MODULES[name]}"), name)
