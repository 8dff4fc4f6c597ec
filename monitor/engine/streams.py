"""Which keys have a stream, within a limit on their number."""

import zlib
from collections.abc import Callable, Iterable
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.core.slots import SlotArrays

ESTABLISHED_ROWS = 10
"""A stream that has had this many rows keeps its place while it sends."""
LONGEST_KEY = 256
TURNED_AWAY, TOO_LONG = -1, -2
_REMEMBERED_KEYS = 200_000


class Admission(NamedTuple):
    streams: Ints
    """For each key: its stream, `TURNED_AWAY` or `TOO_LONG`."""
    opened: list[int]
    evicted: dict[int, str]
    """Streams that passed to another key, and the key that each had. They are in `opened` too."""


class _Index(NamedTuple):
    by_number: tuple[str, ...]
    live: Ints
    live_keys: tuple[str, ...]


class StreamTable:
    """Streams are numbered from 0. Nothing depends on the numbers: where order counts, it is that of arrival.

    When all places are taken, a new key is turned away but remembered. Once it has sent more rows than some
    stream that is not established, it takes that place. So keys that come once displace nothing, and cannot
    keep out a key that keeps coming. A stream that is long abandoned yields to any key that is established.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._streams: dict[str, int] = {}
        self._keys: list[str] = []
        self._free: list[int] = []
        self._index: _Index | None = None
        self.state = SlotArrays(rows=((), np.int64))
        self.turned_away: dict[int, int] = {}
        """Rows sent, by the hash of the key; the key heard from longest ago comes first."""

    def __len__(self) -> int:
        return len(self._streams)

    @property
    def places(self) -> int:
        """Every stream's number is below this."""
        return len(self._keys)

    @property
    def keys(self) -> tuple[str, ...]:
        """By number."""
        return self._indexed().by_number

    @property
    def live(self) -> Ints:
        """The streams, in order of arrival."""
        return self._indexed().live

    @property
    def live_keys(self) -> tuple[str, ...]:
        return self._indexed().live_keys

    def find(self, key: str) -> int | None:
        return self._streams.get(key)

    def find_all(self, keys: Iterable[str]) -> Ints:
        """The streams of those keys that have one."""
        return np.array([self._streams[key] for key in dict.fromkeys(keys) if key in self._streams], np.int64)

    def key(self, stream: int) -> str:
        return self._keys[stream]

    @property
    def established(self) -> Flags:
        return self.state["rows"][: self.places] >= ESTABLISHED_ROWS

    def establish(self, key: str) -> None:
        self.state["rows"][self._streams[key]] += ESTABLISHED_ROWS

    def add(self, key: str) -> int:
        """Give a new key a stream, whatever the limit."""
        if not self._free:
            self._free.append(self.places)
            self._keys.append("")
            self.state.reserve(self.places)
        stream = self._free.pop()
        self._streams[key], self._keys[stream], self._index = stream, key, None
        return stream

    def remove(self, stream: int) -> None:
        del self._streams[self._keys[stream]]
        self._keys[stream], self._index = "", None
        self.state.clear(stream)
        self._free.append(stream)

    def admit(
        self, keys: tuple[str, ...], rows: Ints, abandoned: Callable[[Ints], Flags] | None = None
    ) -> Admission:
        """Find the streams of distinct keys, each of which has sent so many `rows`."""
        streams = np.fromiter(map(self._streams.get, keys, repeat(TURNED_AWAY)), np.int64, len(keys))
        known = streams >= 0
        self.state["rows"][streams[known]] += rows[known]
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
                streams[place] = self._open(key, rows[place], admission)
            else:
                sent = self.turned_away.pop(_hash(key), 0) + int(rows[place])
                self.turned_away[_hash(key)] = sent
                if sent > 1:
                    waiting.append((-sent, place))
        if waiting:
            self._displace(sorted(waiting), keys, admission, abandoned)
        for forgotten in list(islice(self.turned_away, max(len(self.turned_away) - _REMEMBERED_KEYS, 0))):
            del self.turned_away[forgotten]
        return admission

    def _displace(
        self,
        waiting: list[tuple[int, int]],
        keys: tuple[str, ...],
        admission: Admission,
        abandoned: Callable[[Ints], Flags] | None,
    ) -> None:
        silent = self.live[~np.isin(self.live, admission.streams)]
        weakest = silent[~self.established[silent] | (abandoned(silent) if abandoned else False)]
        strength = np.minimum(self.state["rows"][weakest], ESTABLISHED_ROWS - 1)
        for (minus_sent, place), at in zip(waiting, np.argsort(strength, kind="stable"), strict=False):
            if -minus_sent <= strength[at]:
                break
            stream = int(weakest[at])
            admission.evicted[stream] = self._keys[stream]
            self.remove(stream)
            self.turned_away.pop(_hash(keys[place]), None)
            admission.streams[place] = self._open(keys[place], -minus_sent, admission)

    def _open(self, key: str, rows: int, admission: Admission) -> int:
        stream = self.add(key)
        self.state["rows"][stream] = rows
        admission.opened.append(stream)
        return stream

    def _indexed(self) -> _Index:
        if self._index is None:
            live = np.fromiter(self._streams.values(), np.int64, len(self))
            self._index = _Index(tuple(self._keys), live, tuple(self._streams))
        return self._index


def _hash(key: str) -> int:
    """Unlike `hash`, the same in every process."""
    return zlib.crc32(key.encode(errors="replace"))
