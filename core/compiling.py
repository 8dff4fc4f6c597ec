"""Word of compilations, for callers that must not import Numba to ask for it."""

from collections.abc import Callable
from typing import Any

providers: list[Callable[[Callable[..., Any]], None]] = []
"""Each is given the function of a kernel that is in no cache, and may see to it that it gets there."""
watchers: list[Callable[[], None]] = []
"""Each is called whenever a kernel is in no cache after that, just before it is compiled."""
