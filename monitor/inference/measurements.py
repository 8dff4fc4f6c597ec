"""What the fields of Influx lines are called, which depends on how many measurements their stream has."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from bsimon.monitor.inference.schemas import keep_newest

if TYPE_CHECKING:
    from bsimon.monitor.formats.influx import Series


class Measurements:
    def __init__(self, joins: bool) -> None:
        self._joins = joins
        self.first: dict[str, str] = {}
        """The measurement that each stream began with, if only one. Its fields keep their plain names."""
        self._several: dict[str, None] = {}
        self._by_tags: dict[str, None] = {}
        """The streams and measurements in which further tags tell sensors apart, such as a host's disks."""
        self._names_values = True
        """Whether a lone field `value` gets its measurement's name. Older baselines know it without."""
        self._all_joined = False

    def name(self, series: "list[Series]") -> list[tuple[str, str, bool]]:
        """As `formats.influx.Naming` says."""
        bare = [own.is_bare and self._names_values for own in series]
        keys = [
            own.key or ("" if is_bare else own.measurement) for own, is_bare in zip(series, bare, strict=True)
        ]
        pairs = [f"{key}\n{own.measurement}" for key, own in zip(keys, series, strict=True)]
        self._by_tags |= {pair: None for pair, own in zip(pairs, series, strict=True) if own.clashes}
        counts = Counter(dict(zip(pairs, keys, strict=True)).values())
        prefixes = []
        for key, pair, own, is_bare in zip(keys, pairs, series, bare, strict=True):
            first = self.first.setdefault(
                key, own.measurement if counts[key] == 1 and not self._all_joined else ""
            )
            rest = own.rest if pair in self._by_tags else ""
            if first != own.measurement or own.is_partial or rest:
                self._several[key] = None
            prefixes.append(
                f"{own.measurement}.{rest}" if is_bare or rest or first != own.measurement else ""
            )
        for memory in (self.first, self._several, self._by_tags):
            keep_newest(memory)
        return [
            (key, prefix, self._joins and key in self._several)
            for key, prefix in zip(keys, prefixes, strict=True)
        ]

    def state(self) -> list[Any]:
        return [dict(self.first), list(self._several), self._names_values, self._all_joined, *self._by_tags]

    def restore(self, state: list[Any]) -> None:
        self.first, several, self._names_values, self._all_joined, *by_tags = state
        self._several, self._by_tags = dict.fromkeys(several), dict.fromkeys(by_tags)
