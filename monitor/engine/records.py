"""A monitor's incidents at one moment, with what there is to see of them. Any thread may read it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from bsimon.core.drift.expectation import Expectation
from bsimon.core.trail import Tape
from bsimon.monitor.engine.exhibit import Exhibit, Footage
from bsimon.monitor.engine.incidents import Incident

Expecting = Callable[[], tuple[tuple[str, ...], Expectation] | None]
"""`Footage.expectation` as of an incident's last line. It is worked out once, when it is first asked for."""


class Suspect(NamedTuple):
    """A stream with an incident that blames sensors, and its last rows."""

    key: str
    footage: Footage
    expecting: Expecting
    rows: Tape


@dataclass(frozen=True)
class Records:
    incidents: tuple[Incident, ...] = ()
    """Those that have ended, in that order, and then those that stand."""
    exhibits: Mapping[str, Exhibit] = field(default_factory=dict)
    footage: Mapping[str, Footage] = field(default_factory=dict)
    """By id, for those that are still being recorded."""
    suspects: tuple[Suspect, ...] = ()

    def find(self, id: str) -> Incident | None:
        return next((incident for incident in self.incidents if incident.id == id), None)

    def exhibit(self, incident: Incident) -> Exhibit | None:
        """None for a stale notice, and for an old incident whose room has gone to newer ones."""
        footage = self.footage.get(incident.id)
        return footage.exhibit(incident) if footage else self.exhibits.get(incident.id)

    def blamed_now(self) -> Iterator[tuple[str, str, list[float]]]:
        """Key and sensor; and its last reading, what was expected, and the band's edges. Each pair once."""
        told = set()
        for key, footage, expecting, rows in self.suspects:
            if len(rows.row) and (found := expecting()):
                bands = found[1].bands(footage.observed(rows))
                for place, feature in enumerate(found[0]):
                    if (key, feature) not in told:
                        told.add((key, feature))
                        yield key, feature, [float(column[-1, place]) for column in bands]

    @staticmethod
    def join(parts: Sequence["Records"]) -> "Records":
        return Records(
            tuple(chain.from_iterable(part.incidents for part in parts)),
            {id: exhibit for part in parts for id, exhibit in part.exhibits.items()},
            {id: footage for part in parts for id, footage in part.footage.items()},
            tuple(chain.from_iterable(part.suspects for part in parts)),
        )
