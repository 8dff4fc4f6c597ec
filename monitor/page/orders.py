"""The orders in which lists were shown, so that someone who turns the pages sees each entry once."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from bsimon.monitor.page.fleet import PAGE, Entry

_MOST_ORDERS = 64
_MOST_ENTRIES = 400_000


class Orders:
    """Any thread may use it. Those that were last asked for longest ago are forgotten first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, Sequence[Entry]] = OrderedDict()
        self._lock = threading.Lock()

    def pinned(self, name: str, rank: Callable[[], list[Entry]]) -> tuple[str, Sequence[Entry]]:
        """The order of this name, or else a new one, and its name."""
        with self._lock:
            if name in self._kept:
                self._kept.move_to_end(name)
                return name, self._kept[name]
        if len(order := rank()) <= PAGE:
            return "", order
        name = name[:32] or secrets.token_hex(4)
        with self._lock:
            # An array takes 16 bytes for each entry, and a list of pairs 64.
            self._kept[name] = np.array(order, object)  # type: ignore[assignment]
            while len(self._kept) > 2 and (
                len(self._kept) > _MOST_ORDERS or sum(map(len, self._kept.values())) > _MOST_ENTRIES
            ):
                self._kept.popitem(last=False)
        return name, order
