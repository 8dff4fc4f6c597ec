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


class SplitDetector:
    def __init__(self) -> None:
        self._streams: dict[int, tuple[tuple[str, ...], dict[str, str]]] = {}
        """For each partition held, the keys that are arriving, and the same by their hash."""

    def notes(self, snapshots: Mapping[int, Snapshot]) -> dict[int, str]:
        """For the partitions that this daemon holds now."""
        before, self._streams = self._streams, {}
        for number, snapshot in snapshots.items():
            keys = tuple(compress(snapshot.keys, (~snapshot.stale).tolist()))
            is_same = number in before and before[number][0] == keys
            self._streams[number] = before[number] if is_same else (keys, {_hash(key): key for key in keys})
        return {
            number: " ".join(map(_hash, random.sample(keys, min(SAMPLE, len(keys)))))
            for number, (keys, _) in self._streams.items()
        }

    def find(self, notes: Mapping[int, str]) -> str:
        """Given every partition's note, a split in words. Empty if none is seen."""
        found = [
            (by_hash[each], *sorted((own, other)))
            for own, (_, by_hash) in self._streams.items()
            for other, note in notes.items()
            for each in note.split()
            if other != own and each in by_hash
        ]
        if not found:
            return ""
        key, first, second = min(found)
        return (
            f"the rows of {f'stream {key!r}' if key else 'the stream without a key'} come in partitions "
            f"{first} and {second}, and are scored apart: give each message its stream as its key"
        )


def _hash(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=8).hexdigest()
