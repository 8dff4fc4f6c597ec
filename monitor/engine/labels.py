"""Given state labels, as numbers."""

import re
from collections.abc import Iterable

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.rows import NO_STATE
from bsimon.monitor.batch import Labels

MOST_STATES = 1_000
PAST_LIMIT = -2


class StateLabels:
    """Every label that a monitor has met, numbered in order of appearance."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.names = list(known)
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def number(self, labels: Labels) -> Ints:
        """Each row's number, `NO_STATE` or `PAST_LIMIT`."""
        if any(name not in self._numbers for name in labels.names):
            for code in in_order_of_appearance(labels.codes):
                name = labels.names[code]
                if name not in self._numbers and len(self.names) < MOST_STATES:
                    self._numbers[name] = len(self.names)
                    self.names.append(name)
        numbers = [self._numbers.get(name, PAST_LIMIT) for name in labels.names]
        return np.array([*numbers, NO_STATE], np.int64)[labels.codes]

    def adopt(self, names: tuple[str, ...]) -> Ints:
        """This monitor's number for each of another's labels, and last for `NO_STATE`."""
        for name in names:
            if self._numbers.setdefault(name, len(self.names)) == len(self.names):
                self.names.append(name)
        return np.array([*map(self._numbers.__getitem__, names), NO_STATE], np.int64)


class StateCodes:
    """One model's codes for the monitor's labels: those that it knows, then new ones as they come."""

    def __init__(self, labels: StateLabels, known: tuple[str, ...]) -> None:
        self.names = list(known)
        self._labels = labels
        self._codes = np.array([NO_STATE], np.int64)
        """By the label's number; the last entry serves `NO_STATE`."""

    def adopt(self, names: tuple[str, ...]) -> bool:
        """Take over the codes of stored streams, unless one of them means something else here."""
        if any(ours != theirs for ours, theirs in zip(self.names, names, strict=False)):
            return False
        self.names += names[len(self.names) :]
        self._codes = self._codes[-1:]
        return True

    def encode(self, numbers: Ints) -> Ints:
        if len(self._codes) <= len(self._labels.names):
            codes = {name: code for code, name in enumerate(self.names)}
            self._codes = np.array([*(codes.get(name, _UNMET) for name in self._labels.names), NO_STATE])
        encoded = self._codes[numbers]
        if not (encoded == _UNMET).any():
            return encoded
        for number in in_order_of_appearance(numbers[encoded == _UNMET]):
            self._codes[number] = len(self.names)
            self.names.append(self._labels.names[number])
        return self._codes[numbers]


_UNMET = -2


def in_order_of_appearance(codes: Ints) -> list[int]:
    """The distinct codes that are not negative."""
    distinct, first = np.unique(codes[codes >= 0], return_index=True)
    return [int(code) for code in distinct[np.argsort(first)]]


def natural_order(label: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key under which `s2` comes before `s10`."""
    parts = re.split(r"([0-9]+)", label.casefold())
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else p for i, p in enumerate(parts)], label
