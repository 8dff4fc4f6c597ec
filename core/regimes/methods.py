"""The regime learners by name. Each is a `learn.Learner`, imported when it is first used."""

from importlib.util import find_spec

METHODS = {
    "auto": "bsimon.core.regimes.auto:learn",
    "kmeans": "bsimon.core.regimes.kmeans:learn",
    "mixture": "bsimon.core.regimes.mixture:learn",
    "entropy": "bsimon.core.regimes.entropy:learn",
    "online-kmeans": "bsimon.core.regimes.online_kmeans:learn",
    "clustream": "bsimon.core.regimes.clustream:learn",
}
_NEED_RIVER = ("online-kmeans", "clustream")


def check_method(method: str) -> None:
    """Raises ValueError, with a message for the user, unless the method can be used here."""
    if method not in METHODS:
        raise ValueError(f"There is no regime method {method!r}. Choose from {', '.join(METHODS)}.")
    if method in _NEED_RIVER and find_spec("river") is None:
        raise ValueError(f"The method {method} needs River: pip install 'bsimon[river]'.")
