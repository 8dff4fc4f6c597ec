"""Causes and findings in words that an operator can act on."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.results import BaselineFinding, Cause, Kind, Reason
from bsimon.core.span import Span
from bsimon.monitor.config.spans import SECOND, describe_span
from bsimon.monitor.engine.output import NamedCause


def about(key: str, text: str) -> str:
    """A sentence about one stream."""
    return f"{key}: {text}" if key else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def duration(seconds: float) -> str:
    grain = SECOND if seconds >= 1 else SECOND // 1000
    return describe_span(Span(round(seconds * SECOND / grain) * grain, timed=True))


@dataclass(frozen=True)
class _Parts:
    """A cause, with what a sentence about it needs."""

    regime: str | None
    feature: str | None
    other: str | None
    value: float
    expected: float
    pace: tuple[str, float] = (" a row", 1.0)
    """A span in which to give a trend, and how many rows it has."""

    @property
    def place(self) -> str:
        return "" if self.regime is None else f"in regime {self.regime}, "

    @property
    def named_regime(self) -> str:
        return "a regime" if self.regime is None else f"regime {self.regime}"

    @property
    def subject(self) -> str:
        return self.feature or "the signal"

    def pick(self, higher: str, lower: str) -> str:
        return higher if self.value > self.expected else lower

    def amounts(self, unit: str = "") -> str:
        """Both figures, with as many digits as it takes to tell them apart."""
        size, change = max(abs(self.value), abs(self.expected)), abs(self.value - self.expected)
        digits = min(max(math.ceil(math.log10(size / change)) + 1, 3), 15) if 0 < change < math.inf else 3
        return f"{_number(self.value, digits)}{unit} instead of {_number(self.expected, digits)}"

    def shares(self, of: str) -> str:
        return f"{_percent(self.value)} of {of} instead of {_percent(self.expected)}"


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 or share < 1e-5 else f"{100 * share:.2g}%"


def _volume(c: _Parts) -> str:
    low, high = sorted((c.value, c.expected))
    if low <= 0 or high / low > 1e6:
        return f"{c.place}{c.subject} {c.pick('varies, and normally does not', 'has stopped varying')}"
    ratio = _number(high / low, 2 if high / low >= 1.1 else 3)
    return f"{c.place}{c.subject} spreads {ratio}x {c.pick('wider', 'less')} than normal"


def _novelty(c: _Parts) -> str:
    if c.regime is not None:
        return f"state {c.regime} is new, and takes {_percent(c.value)} of rows"
    blame = f", mostly because of {c.feature}" if c.feature else ""
    return f"{_percent(c.value)} of rows fit no known regime{blame}"


def _transitions(c: _Parts) -> str:
    if c.other is not None and c.other == c.regime:
        return f"visits to {c.named_regime} last {c.amounts(' row' if c.value == 1 else ' rows')}"
    if c.other is None:
        return f"rare routes out of {c.named_regime} take {c.shares('exits')}"
    return f"the route from {c.named_regime} to regime {c.other} takes {c.shares('exits')}"


def _dynamics(c: _Parts) -> str:
    return f"{c.place}{c.subject} moves {c.pick('faster', 'slower')} than normal: {c.amounts(' a row')}"


def _correlation(c: _Parts) -> str:
    partner = c.other or "the other readings"
    change = c.pick(f"no longer follows {partner}", f"follows {partner} unusually closely")
    return f"{c.place}{c.subject} {change}: it is off by {c.amounts()}"


def _trend(c: _Parts) -> str:
    span, rows = c.pace
    return (
        f"{c.place}{c.subject} is trending {c.pick('up', 'down')}, by {_number(abs(c.value) * rows, 3)}{span}"
    )


_SENTENCES: dict[Kind, Callable[[_Parts], str]] = {
    "occupancy": lambda c: f"{c.named_regime} takes {c.shares('the time')}",
    "volume": _volume,
    "position": lambda c: f"{c.place}{c.subject} is {c.pick('higher', 'lower')} than normal: {c.amounts()}",
    "separation": lambda c: (
        f"the regimes are {c.pick('less', 'more')} distinct than normal: DBI {c.amounts()}"
    ),
    "novelty": _novelty,
    "transitions": _transitions,
    "dynamics": _dynamics,
    "correlation": _correlation,
    "stuck": lambda c: f"{c.place}{c.subject} is stuck: it repeats its reading in {c.shares('rows')}",
    "missing": lambda c: f"{c.place}{c.subject} has no reading in {_percent(c.value)} of rows",
    "trend": _trend,
    "balance": lambda c: f"the balance of time and spread among the regimes has shifted: BSI {c.amounts()}",
}


def _spoken(feature: str) -> str:
    """Without a header, columns have numbers for names, which would read as figures."""
    return f"column {feature}" if feature.isdigit() else feature


@dataclass(frozen=True)
class Names:
    """What the numbers in a cause stand for."""

    features: tuple[str, ...]
    regimes: tuple[str, ...]
    traits: tuple[str, ...] = ()
    """Of each regime, if it has only a number for a name."""
    period: float = 0.0
    """Nanoseconds between rows; 0 if unknown."""

    def described(self, regime: int) -> str:
        trait = self.traits[regime] if regime < len(self.traits) else ""
        return f"{self.regimes[regime]} ({trait})" if trait else self.regimes[regime]

    @property
    def pace(self) -> tuple[str, float]:
        if not self.period:
            return " a row", 1.0
        span, seconds = (" an hour", 3_600) if self.period <= 60 * SECOND else (" a day", 86_400)
        return span, seconds * SECOND / self.period


def describe_regimes(means: Floats, features: tuple[str, ...]) -> tuple[str, ...]:
    """What sets each regime apart, such as "high load", given their standardised `means`, (K, d)."""
    traits = []
    for regime, own in enumerate(means if len(means) > 1 and features else ()):
        others = np.delete(means, regime, axis=0)
        above, below = (own - others).min(axis=0), (others - own).min(axis=0)
        if max(above.max(), below.max()) > 0:
            level, feature = (
                ("high", above.argmax()) if above.max() >= below.max() else ("low", below.argmax())
            )
        else:
            level, feature = "middling", np.abs(own - others).min(axis=0).argmax()
        traits.append(f"{level} {_spoken(features[feature])}")
    return tuple(traits)


def name_cause(cause: Cause, names: Names) -> NamedCause:
    regime = None if cause.regime is None else names.regimes[cause.regime]
    feature = None if cause.feature is None else names.features[cause.feature]
    other = None
    if cause.other is not None:
        other = (
            names.described(cause.other)
            if cause.kind == "transitions"
            else _spoken(names.features[cause.other])
        )
    place = None if cause.regime is None else names.described(cause.regime)
    parts = _Parts(
        place, feature and _spoken(feature), other, float(cause.value), float(cause.expected), names.pace
    )
    return NamedCause(cause.kind, regime, feature, parts.value, parts.expected, _SENTENCES[cause.kind](parts))


_ENDINGS = {
    "recovered": "back to normal",
    "settled": "no longer getting worse, and now a lasting change",
    "accepted": "accepted as normal",
    "paused": "not watched during a pause",
    "relearned": "its sensor is being learned anew",
}


def summarise(kind: str, reason: Reason | None, causes: tuple[NamedCause, ...]) -> str:
    """An alert in a sentence."""
    first = causes[0].summary if causes else ""
    if reason is None:
        return f"lasting change: {first}" if kind == "change" else first
    ending = _ENDINGS[reason]
    return f"{ending}; at its worst, {first}" if first else ending


def describe_sensitivity(least: Mapping[str, float]) -> list[str]:
    shifts = (f"{_spoken(name)} {_number(shift, 2)}" for name, shift in least.items())
    return [f"the smallest lasting change that would be seen: {', '.join(shifts)}"] if least else []


def describe_findings(findings: Iterable[BaselineFinding], features: tuple[str, ...]) -> list[str]:
    """One note for each finding, but a single one for all features that share a kind."""
    notes, named = [], dict[str, list[str]]()
    for finding in findings:
        if finding.kind in _FEATURE_FINDINGS and finding.feature is not None:
            named.setdefault(finding.kind, []).append(features[finding.feature])
        else:
            notes.append(
                _FINDINGS[finding.kind].format(rows=count(finding.rows, "row"), first=finding.first_row + 1)
            )
    return notes + [f"{_FEATURE_FINDINGS[kind]}: {listing(names)}" for kind, names in named.items()]


_FINDINGS = {
    "short": "the baseline of {rows} is short for this data: it may lack regimes, and miss faint changes",
    "outliers": "set aside {rows} of the baseline as outliers",
    "fault": "set aside {rows} of the baseline from row {first:,}, which look like a fault",
    "cells": "the baseline shows one mode of operation, so its regimes are cells cut from that mode",
}
_FEATURE_FINDINGS = {
    "wanders": "no steady level in the baseline, so at first only a step or a far level counts",
    "flat": "constant in the baseline, so watched only for a move",
    "empty": "no readings in the baseline, so not watched",
}
