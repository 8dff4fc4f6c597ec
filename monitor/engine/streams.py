"""Which keys have a stream, within a limit on their number."""

from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Ints
from core.slots import SlotArrays

ESTABLISHED_ROWS = 10
"""A stream that has had this many rows never loses its place."""
LONGEST_KEY = 256
TURNED_AWAY, TOO_LONG = -1, -2
_REMEMBERED_KEYS = 200_000


class Admission(NamedTuple):
    streams: Ints
    """For each key: its stream, `TURNED_AWAY` or `TOO_LONG`."""
    opened: list[int]
    evicted: dict[int, str]
    """Streams that passed to another key, and the key that each had. They are in `opened` too."""


class Streams:
    """Streams are numbered from 0, without holes.

    When all places are taken, a new key is turned away but remembered. Once it has sent more rows than some
    stream that is not established, it takes that place. So keys that come once displace nothing, and cannot
    keep out a key that keeps coming.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._streams: dict[str, int] = {}
        self._keys: list[str] = []
        self._frozen_keys: tuple[str, ...] | None = None
        self._state = SlotArrays(rows=((), np.int64))
        self._turned_away: dict[int, int] = {}
        """Rows sent, by the hash of the key; the key heard from longest ago comes first."""

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def keys(self) -> tuple[str, ...]:
        if self._frozen_keys is None:
            self._frozen_keys = tuple(self._keys)
        return self._frozen_keys

    def key(self, stream: int) -> str:
        return self._keys[stream]

    @property
    def established(self) -> Flags:
        return self._state["rows"][: len(self)] >= ESTABLISHED_ROWS

    def establish(self, key: str) -> None:
        self._state["rows"][self._streams[key]] += ESTABLISHED_ROWS

    def admit(self, keys: tuple[str, ...], rows: Ints) -> Admission:
        """Find the streams of distinct keys, each of which has sent so many `rows`."""
        streams = np.fromiter(map(self._streams.get, keys, repeat(TURNED_AWAY)), np.int64, len(keys))
        known = streams >= 0
        self._state["rows"][streams[known]] += rows[known]
        admission = Admission(streams, [], {})
        waiting = []
        new = np.flatnonzero(~known & (rows > 0))
        if len(new) > self.limit - len(self):  # The last places go to the busiest keys.
            new = new[np.argsort(-rows[new], kind="stable")]
        for place in new.tolist():
            key = keys[place]
            if len(key) > LONGEST_KEY:
                streams[place] = TOO_LONG
            elif len(self) < self.limit:
                self._keys.append(key)
                self._state.reserve(len(self))
                streams[place] = self._open(len(self) - 1, key, rows[place], admission)
            else:
                sent = self._turned_away.pop(hash(key), 0) + int(rows[place])
                self._turned_away[hash(key)] = sent
                if sent > 1:
                    waiting.append((-sent, place))
        if waiting:
            self._displace(sorted(waiting), keys, admission)
        for forgotten in list(islice(self._turned_away, max(len(self._turned_away) - _REMEMBERED_KEYS, 0))):
            del self._turned_away[forgotten]
        return admission

    def _displace(self, waiting: list[tuple[int, int]], keys: tuple[str, ...], admission: Admission) -> None:
        rows = self._state["rows"]
        movable = ~self.established
        movable[admission.streams[admission.streams >= 0]] = False
        weakest = np.flatnonzero(movable)
        weakest = weakest[np.argsort(rows[weakest], kind="stable")]
        for (minus_sent, place), stream in zip(waiting, weakest.tolist(), strict=False):
            if -minus_sent <= rows[stream]:
                break
            admission.evicted[stream] = self._keys[stream]
            del self._streams[self._keys[stream]], self._turned_away[hash(keys[place])]
            admission.streams[place] = self._open(stream, keys[place], -minus_sent, admission)

    def _open(self, stream: int, key: str, rows: int, admission: Admission) -> int:
        self._streams[key], self._keys[stream], self._frozen_keys = stream, key, None
        self._state["rows"][stream] = rows
        admission.opened.append(stream)
        return stream
