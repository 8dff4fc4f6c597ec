"""Finds streams whose rows come in more than one partition, and so are scored in halves.

Each partition's committed offset carries a note: the hashes of a random sample of its streams.
"""

import hashlib
import random
from collections.abc import Mapping
from itertools import compress

from bsimon.monitor.engine.output import Snapshot

SAMPLE = 200
"""Brokers allow a note 4,096 bytes."""


class Roster:
    """The streams that are arriving in one partition."""

    def __init__(self) -> None:
        self._keys: tuple[str, ...] = ()
        self._by_hash: dict[str, str] = {}

    def update(self, snapshot: Snapshot) -> None:
        keys = tuple(compress(snapshot.keys, (~snapshot.stale).tolist()))
        if keys != self._keys:
            self._keys, self._by_hash = keys, dict(zip(map(_hash, keys), keys, strict=True))

    def note(self) -> str:
        return " ".join(map(_hash, random.sample(self._keys, min(SAMPLE, len(self._keys)))))

    def shared_with(self, note: str) -> list[str]:
        return [self._by_hash[each] for each in note.split() if each in self._by_hash]


def describe_split(rosters: Mapping[int, Roster], notes: Mapping[int, str]) -> str:
    """Empty if none is seen."""
    found = [
        (key, *sorted((own, other)))
        for own, roster in rosters.items()
        for other, note in notes.items()
        if other != own
        for key in roster.shared_with(note)
    ]
    if not found:
        return ""
    key, first, second = min(found)
    return (
        f"the rows of {f'stream {key!r}' if key else 'the stream without a key'} come in partitions {first} "
        f"and {second}, and are scored apart: give each message its stream as its key"
    )


def _hash(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=8).hexdigest()
