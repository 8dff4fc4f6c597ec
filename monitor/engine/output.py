"""What the engine hands out. All but `Saved` is immutable, so other threads may read it."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.signals.balance import INDICES as INDICES
from bsimon.core.results import Kind, Reason
from bsimon.core.timeline import NO_TIME as NO_TIME
from bsimon.monitor.batch import Rejection
from bsimon.monitor.engine.rejections import Rejecting

if TYPE_CHECKING:  # It is made of alerts.
    from bsimon.monitor.engine.records import Records

SCORES = (*INDICES, "drift")

AlertKind = Literal["drift", "change", "stale"]
Texts = NDArray[np.object_]


def iso_time(nanoseconds: int | None) -> str | None:
    """ISO 8601 in UTC, with a fraction of 3, 6 or 9 digits only where one is needed."""
    if nanoseconds is None or nanoseconds == NO_TIME:
        return None
    whole, fraction = str(np.datetime64(nanoseconds, "ns")).split(".")
    while fraction.endswith("000"):
        fraction = fraction[:-3]
    return f"{whole}.{fraction}Z" if fraction else f"{whole}Z"


@dataclass(frozen=True)
class NamedCause:
    """A `bsimon.core.results.Cause` with names in place of indices."""

    kind: Kind
    regime: str | None
    feature: str | None
    value: float
    expected: float
    summary: str
    """This cause alone in words, without the stream's name."""


@dataclass(frozen=True)
class Alert:
    """A stream has at most one alert of each `kind` standing. One that stands may fire again, with news."""

    stream: str
    """The key; empty without one."""
    row: int
    time: int | None
    """Of the stream's last row, in nanoseconds since the epoch."""
    status: Literal["firing", "resolved"]
    summary: str
    causes: tuple[NamedCause, ...] = ()
    kind: AlertKind = "drift"
    raised_at: float = 0.0
    """The `now` of the call that raised it."""
    id: str = ""
    """The same for every line of one incident."""
    began: int | None = None
    """The incident's estimated onset, in the unit of `time`."""
    began_row: int | None = None
    reason: Reason | None = None
    """Why it resolved."""
    acknowledged: bool = False
    """Someone has seen it, and it has got no worse since."""

    @property
    def firing(self) -> bool:
        return self.status == "firing"

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "stream": self.stream,
            "row": self.row,
            "time": iso_time(self.time),
            "began": iso_time(self.began),
            "began_row": self.began_row,
            "status": self.status,
            "kind": self.kind,
            **({} if self.firing else {"reason": self.reason}),
            **({"acknowledged": True} if self.acknowledged else {}),
            "summary": self.summary,
            "causes": [asdict(cause) for cause in self.causes],
        }

    def to_json(self) -> str:
        """One line of `--alerts`, without its line end."""
        return json.dumps(self.to_dict(), ensure_ascii=False)


@dataclass(frozen=True)
class WindowScores:
    """Scored windows in the order in which they closed. Arrays are (windows,); NaN is undefined."""

    stream: Ints
    """An index into `keys`."""
    row: Ints
    time: Ints
    bsi: Floats
    bsi_radius: Floats
    dbi: Floats
    drift: Floats
    alerting: Flags
    changed: Flags
    bsi_low: Floats
    """The normal band in force."""
    bsi_high: Floats
    keys: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: Ints) -> "WindowScores":
        return replace(self, **{name: column[index] for name, column in self.columns().items()})

    @staticmethod
    def join(parts: "list[WindowScores]") -> "WindowScores":
        """The parts end to end, without their keys."""
        tables = [part.columns() for part in (WindowScores.empty(), *parts)]
        joined: dict[str, Any] = {name: np.concatenate([t[name] for t in tables]) for name in tables[0]}
        return WindowScores(**joined)

    @staticmethod
    def empty() -> "WindowScores":
        ints, floats, flags = np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool)
        return WindowScores(ints, ints, ints, floats, floats, floats, floats, flags, flags, floats, floats)

    def columns(self) -> dict[str, Any]:
        return {column.name: getattr(self, column.name) for column in fields(self) if column.name != "keys"}


@dataclass(frozen=True)
class Output:
    """What one call of the engine brought about."""

    windows: WindowScores = field(default_factory=WindowScores.empty)
    alerts: tuple[Alert, ...] = ()
    notes: tuple[str, ...] = ()
    """For the user to read: the batch's own, then the engine's."""
    rejections: tuple[Rejection, ...] = ()
    """The batch's own, then the engine's."""
    accepted: int = 0

    @staticmethod
    def join(parts: "list[Output]") -> "Output":
        windows = [part.windows for part in parts if len(part.windows)]
        return Output(
            replace(WindowScores.join(windows), keys=windows[-1].keys) if windows else WindowScores.empty(),
            tuple(alert for part in parts for alert in part.alerts),
            tuple(note for part in parts for note in part.notes),
            tuple(rejection for part in parts for rejection in part.rejections),
            sum(part.accepted for part in parts),
        )


@dataclass(frozen=True)
class Saved:
    """An engine's state."""

    data: Iterable[bytes]
    """Pieces of some megabytes, to be stored end to end. Each is made as it is read, so that the state is
    never held twice: read them before the engine is next changed, or they raise RuntimeError."""
    blobs: frozenset[str]
    """What `data` refers to in the blob store. All of it is there already."""


@dataclass(frozen=True)
class Shares:
    """p and q of each scored stream's last window. Arrays have one entry for each stream and regime."""

    stream: Ints
    """An index into `Snapshot.keys`, ascending."""
    regime: Texts
    p: Floats
    q: Floats
    """NaN where undefined."""


@dataclass(frozen=True)
class Snapshot:
    """A monitor at one moment. Arrays are (streams,), in the order of `keys`."""

    keys: tuple[str, ...]
    rows: Ints
    """Accepted so far."""
    time: Ints
    """The stamp of the last row, or `NO_TIME`."""
    last_seen: Floats
    """When the last row arrived, by the wall clock, in seconds since the epoch."""
    progress: Floats
    """Of the baseline, from 0 to 1."""
    learning: Flags
    waiting: Sequence[str]
    """Why a learning stream is not scored yet, in words; empty for the others."""
    stale: Flags
    running: str | None
    """The monitor's condition, if it has one."""
    stopped: Flags
    """The last row failed it. Scores and alerts stay as they were until the stream runs again."""
    stopped_rows: Ints
    """How many of `rows` failed it, or came in a pause."""
    paused_until: Floats
    """By the wall clock. NaN without a pause, and infinite for one without an end."""
    undoable: NDArray[np.object_]
    """The `Action` that an undo would take back, or None."""
    scored: Flags
    """Has closed a window and is not stale. Where false, the scores are NaN."""
    scores: Mapping[str, Floats]
    """By the names in `SCORES`. NaN is unknown."""
    bands: Mapping[str, Floats]
    """The normal range (streams, 2) of each of `INDICES`. NaN is unknown."""
    shares: Shares
    firing: tuple[Alert, ...]
    """The alerts that stand now, oldest first."""
    recent: tuple[Alert, ...]
    """The latest changes of state, oldest first; a bounded number."""
    accepted: int
    rejected: Mapping[str, int]
    """Rows by reason since the monitor first started, those that came in `Batch.rejections` included."""
    rejecting: Rejecting
    records: "Records"
    """Empty unless the engine keeps details."""

    @cached_property
    def alerting(self) -> Flags:
        """Whether or not the stream has a current score: a machine that fails often falls silent."""
        return self._stands("drift")

    @cached_property
    def changed(self) -> Flags:
        return self._stands("change")

    def _stands(self, kind: AlertKind) -> Flags:
        keys = {alert.stream for alert in self.firing if alert.kind == kind}
        return np.fromiter(map(keys.__contains__, self.keys), np.bool_, len(self.keys))

    @property
    def paused(self) -> Flags:
        return np.asarray(self.paused_until > 0)

    def silent_since(self, key: str) -> float | None:
        """When the last row arrived, if the stream is stale."""
        return self._silent.get(key)

    @cached_property
    def _silent(self) -> dict[str, float]:
        return {
            self.keys[index]: float(self.last_seen[index]) for index in np.flatnonzero(self.stale).tolist()
        }

    def stream(self, index: int) -> dict[str, Any]:
        """One stream as JSON values. What is unknown is None."""
        start, stop = np.searchsorted(self.shares.stream, [index, index + 1])
        shares = self.shares
        return {
            "stream": self.keys[index],
            "status": self._status(index),
            "rows": int(self.rows[index]),
            "stopped_rows": int(self.stopped_rows[index]),
            "paused_until": _known(self.paused_until[index]),
            "undoable": self.undoable[index] and asdict(self.undoable[index]),
            "time": iso_time(int(self.time[index])),
            "last_seen": float(self.last_seen[index]),
            "baseline_progress": float(self.progress[index]),
            "waiting": self.waiting[index] or None,
            **{name: _known(values[index]) for name, values in self.scores.items()},
            "alerting": bool(self.alerting[index]) if self.scored[index] or self.alerting[index] else None,
            "changed": bool(self.changed[index]),
            "bands": {name: [_known(edge) for edge in band[index]] for name, band in self.bands.items()},
            "regimes": [
                {"regime": shares.regime[i], "p": _known(shares.p[i]), "q": _known(shares.q[i])}
                for i in range(start, stop)
            ],
        }

    def _status(self, index: int) -> str:
        if self.paused_until[index] > 0:
            return "paused"
        if self.stale[index]:
            return "stale"
        if self.stopped[index] and not self.alerting[index]:
            return "stopped"
        if self.learning[index]:
            return "learning"
        return "alerting" if self.alerting[index] else "changed" if self.changed[index] else "normal"


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
