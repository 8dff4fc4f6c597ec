"""What the fields of Influx lines are called, which depends on how many measurements their stream has."""

from collections import Counter
from typing import Any

from bsimon.monitor.inference.schemas import keep_newest


class Measurements:
    def __init__(self, joins: bool) -> None:
        self._joins = joins
        self.first: dict[str, str] = {}
        """The measurement that each stream began with, if only one. Its fields keep their plain names."""
        self._several: dict[str, None] = {}
        self._names_values = True
        """Whether a lone field `value` gets its measurement's name. Older baselines know it without."""
        self._all_joined = False

    def name(self, tags: list[str], measurements: list[str], bare: list[bool]) -> list[tuple[str, str, bool]]:
        """As `formats.influx.Naming` says."""
        bare = [own and self._names_values for own in bare]
        series = [
            (key or ("" if own else name), name)
            for key, name, own in zip(tags, measurements, bare, strict=True)
        ]
        counts = Counter(key for key, _ in set(series))
        named = []
        for (key, name), is_bare in zip(series, bare, strict=True):
            if self.first.setdefault(key, name if counts[key] == 1 and not self._all_joined else "") != name:
                self._several[key] = None
            named.append((key, f"{name}." if is_bare or self.first[key] != name else ""))
        keep_newest(self.first)
        keep_newest(self._several)
        return [(key, prefix, self._joins and key in self._several) for key, prefix in named]

    def state(self) -> list[Any]:
        return [dict(self.first), list(self._several), self._names_values, self._all_joined]

    def restore(self, state: list[Any]) -> None:
        self.first, self._several, (self._names_values, self._all_joined) = (
            state[0],
            dict.fromkeys(state[1]),
            state[2:],
        )
