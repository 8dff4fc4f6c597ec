"""Word of compilations, for callers that must not import Numba to ask for it."""

from collections.abc import Callable

watchers: list[Callable[[], None]] = []
"""Each is called whenever a kernel is in no cache, just before it is compiled."""
