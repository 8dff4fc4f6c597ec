"""What a topic says of its messages: whose they are, and of which sensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

KEY, FEATURE = "{key}", "{feature}"
_NAMELESS = ("state", "value")
"""Last levels that do not name a sensor: the one before them does."""


@dataclass(frozen=True)
class Pattern:
    filter: str
    """As the broker takes it."""
    levels: tuple[str, ...]
    """Of the filter, without the prefix of a shared subscription."""
    keys: tuple[int, ...]
    features: tuple[int, ...]
    """The places of the levels so marked."""

    @staticmethod
    def parse(text: str) -> "Pattern":
        written = text.split("/")
        plain = ["+" if level in (KEY, FEATURE) else level for level in written]
        for place, level in enumerate(plain, 1):
            if level != "+" and (level, place) != ("#", len(plain)) and set(level) & set("+#{}\0"):
                raise ValueError(
                    f"in {text!r}, each of +, {KEY} and {FEATURE} must be a whole level, and # the last one"
                )
        start = 2 if written[0] == "$share" else int(written[0] == "$queue")
        marked = [
            tuple(i for i, level in enumerate(written[start:]) if level == mark) for mark in (KEY, FEATURE)
        ]
        return Pattern("/".join(plain), tuple(plain[start:]), *marked)

    def matches(self, levels: Sequence[str]) -> bool:
        """`levels` may be another filter's: then, whether some topic matches both."""
        for own, other in zip(self.levels, levels, strict=False):
            if "#" in (own, other):
                return True
            if own != other and "+" not in (own, other):
                return False
        rest = (*self.levels[len(levels) :], *levels[len(self.levels) :])
        return rest in ((), ("#",))

    def overlaps(self, other: "Pattern") -> bool:
        return self.matches(other.levels)

    def is_wild(self, place: int) -> bool:
        return place >= len(self.levels) or self.levels[place] in ("+", "#")


class Route(NamedTuple):
    filter: str
    key: str
    feature: str


def route(patterns: Sequence[Pattern], topic: str, readings: bool) -> Route | None:
    """None for a topic that is not subscribed to.

    Unless marked, the key is all that tells this topic from the others and does not name the sensor. So two
    machines never share a stream by default.
    """
    levels = topic.split("/")
    pattern = next((pattern for pattern in patterns if pattern.matches(levels)), None)
    if pattern is None:
        return None
    places = range(len(levels))
    features: Sequence[int] = ()
    if pattern.features:
        tail = places[len(pattern.levels) - 1 :] if pattern.levels[-2:] == ("+", "#") else ()
        features = (*pattern.features, *(tail if pattern.features[-1] == len(pattern.levels) - 2 else ()))
    elif readings:
        free = [place for place in places if place not in pattern.keys]
        features = [place for place in free if levels[place] not in _NAMELESS][-1:] or free[-1:]

    def varies(place: int) -> bool:
        own = pattern.levels[place : place + 1]
        return pattern.is_wild(place) or any(other.levels[place : place + 1] != own for other in patterns)

    keys = pattern.keys or [place for place in places if place not in features and varies(place)]
    return Route(pattern.filter, "/".join(levels[i] for i in keys), ".".join(levels[i] for i in features))
