"""An engine's state as bytes.

It is a row of frames, each an archive with its length in front. Any blobs come first, then a `Head`, and
then the bulk, a few megabytes at a time. A stream is named by its place in `Head.keys`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Ints
from bsimon.core.span import Span
from bsimon.monitor.engine.baselines import Origin
from bsimon.monitor.engine.block import Routed, RowBlock
from bsimon.monitor.engine.events import SavedJournal
from bsimon.monitor.engine.fitting import Marks
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.output import Saved
from bsimon.monitor.engine.recorder import SavedIncident
from bsimon.monitor.engine.sample import Thinning
from bsimon.monitor.engine.spool import Segment
from bsimon.monitor.engine.undo import UndoPoint
from bsimon.monitor.engine.watch import BaselineWatch
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.archive import Archive

NAME = "the saved state"
_LENGTH_BYTES = 8
_FRAME_BYTES = 4 << 20
_FRAME_INCIDENTS = 50
AnyRows = TypeVar("AnyRows", bound=Routed)


@dataclass(frozen=True)
class SavedLearners:
    learning: Flags
    """For each stream."""
    state: Arrays
    failures: Mapping[str, str]
    """By key."""
    thinnings: Mapping[str, Thinning]
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class Head:
    now: float
    key_field: str | None
    state_field: str | None
    baseline_size: Span | None
    shared_file: str
    recipe: str
    keys: tuple[str, ...]
    labels: tuple[str, ...]
    tables: Mapping[str, Arrays]
    held: Routed | None
    learners: SavedLearners
    origins: Mapping[str, Origin]
    parked: Mapping[str, Origin]
    turned_away: Ints
    """(keys, 2): a hash and a count of rows."""
    journal: SavedJournal
    undos: Mapping[str, UndoPoint] = field(default_factory=dict)


@dataclass(frozen=True)
class SavedWatch:
    """Some streams of one baseline."""

    streams: Ints
    shared: bool
    model: str
    """The blob of its `Fitted`."""
    marks: Marks | None
    """None if the scorer had stopped, so that its state is of no use."""
    states: tuple[str, ...]
    accounted_for: tuple[str, ...]
    state: Arrays
    samples: Mapping[str, Arrays] = field(default_factory=dict)
    """Of their rows, if details are kept."""


@dataclass(frozen=True)
class SavedHistory:
    streams: Ints
    state: Arrays


@dataclass(frozen=True)
class SavedIncidents:
    incidents: tuple[SavedIncident, ...]


Content = Head | SavedWatch | SavedHistory | SavedIncidents | RowBlock | NDArray[np.uint8] | None


@dataclass(frozen=True)
class StateFrame:
    STORED_AS = "Frame"

    content: Content
    """A block is rows for baselines, and an array is a blob's bytes. None ends the state."""


FRAME = Archive("state", 3, StateFrame)


def save(fleet: Fleet, unchanged: Callable[[], bool]) -> Saved:
    baselines = fleet.baselines
    streams = fleet.streams.live
    places = np.full(fleet.streams.places, -1)
    places[streams] = np.arange(len(streams))
    head = _head(fleet, streams, places)
    watches = list(baselines.watches(streams))
    blobs = frozenset(
        [baselines.stored_model(watch) for watch, _, _ in watches]
        + [origin.blob for origin in (*head.origins.values(), *head.parked.values())]
        + [segment.blob for segment in head.learners.segments]
        + [blob for undo in head.undos.values() for blob in undo.blobs]
    )
    if fleet.store.lasting:
        fleet.store.flush()

    def contents() -> Iterator[Content]:
        for blob in () if fleet.store.lasting else sorted(blobs):
            yield np.frombuffer(fleet.store.get(blob), np.uint8)
        yield head
        for block in baselines.learners.spool.backlog.blocks():
            yield renumbered(block, places)
        for watch, members, slots in watches:
            yield from _watch_frames(watch, members, slots, watch is baselines.shared)
        if fleet.recorder:
            for part, state in _in_frames(streams, fleet.recorder.history.export):
                yield SavedHistory(places[streams[part]], state)
            incidents = fleet.recorder.export()
            while some := tuple(islice(incidents, _FRAME_INCIDENTS)):
                yield SavedIncidents(some)
        yield None

    return Saved(_Pieces(contents, unchanged), blobs if fleet.store.lasting else frozenset())


def read_frames(data: bytes | memoryview | Iterable[bytes]) -> Iterator[StateFrame]:
    """Raises UserError for data that is damaged, incomplete or of another format."""
    for piece in (memoryview(part) for part in ([data] if isinstance(data, bytes | memoryview) else data)):
        start = 0
        while start < len(piece):
            body = start + _LENGTH_BYTES
            start = body + int.from_bytes(piece[start:body], "little")
            if start > len(piece):
                raise UserError(f"{NAME} is damaged or cut short")
            frame = FRAME.decode(bytes(piece[body:start]), NAME)
            if frame.content is None:
                return
            yield frame
    raise UserError(f"{NAME} is cut short")


def renumbered(rows: AnyRows, streams: Ints, states: Ints | None = None) -> AnyRows:
    """`streams` and `states` give the new number for each old one. A stream given -1 is left out."""
    rows = replace(
        rows, streams=streams[rows.streams], states=rows.states if states is None else states[rows.states]
    )
    return rows if np.all(rows.streams >= 0) else rows[rows.streams >= 0]


@dataclass(frozen=True)
class _Pieces:
    contents: Callable[[], Iterator[Content]]
    unchanged: Callable[[], bool]

    def __iter__(self) -> Iterator[bytes]:
        contents = self.contents()
        while self.unchanged():
            content = next(contents)
            body = FRAME.encode(StateFrame(content))
            yield len(body).to_bytes(_LENGTH_BYTES, "little") + body
            if content is None:
                return
        raise RuntimeError("the engine has changed since it was saved")


def _head(fleet: Fleet, streams: Ints, places: Ints) -> Head:
    baselines, learners, key = fleet.baselines, fleet.baselines.learners, fleet.streams.key
    segments = (segment.renumbered(places) for segment in learners.spool.segments)
    turned_away = list(fleet.streams.turned_away.items())
    return Head(
        now=fleet.now,
        key_field=fleet.config.fields.key,
        state_field=fleet.config.fields.state,
        baseline_size=fleet.config.baseline.size,
        shared_file=baselines.shared_file,
        recipe=baselines.recipe,
        keys=tuple(map(key, streams.tolist())),
        labels=tuple(baselines.labels.names),
        tables={name: table.export(streams) for name, table in fleet.tables.items()},
        held=None if fleet.intake.held is None else renumbered(fleet.intake.held, places),
        learners=SavedLearners(
            learners.learning(streams),
            learners.state.export(streams),
            {key(stream): why for stream, why in learners.failures.items()},
            {key(stream): how for stream, how in learners.thinnings.items()},
            tuple(segment for segment in segments if len(segment.index)),
        ),
        origins={key(stream): origin for stream, origin in baselines.origins.items()},
        parked=fleet.parked,
        turned_away=np.array(turned_away, np.int64).reshape(-1, 2),
        journal=fleet.events.export(),
        undos={key(stream): undo for stream, undo in fleet.undos.by_stream.items()},
    )


def _watch_frames(watch: BaselineWatch, members: Ints, slots: Ints, shared: bool) -> Iterator[SavedWatch]:
    assert watch.blob is not None
    marks = None if watch.failure else watch.fitted.marks
    states, accounted_for = (
        tuple(watch.states.names if watch.states else ()),
        tuple(sorted(watch.accounted_for)),
    )
    for part, state in _in_frames(slots, partial(_export, watch)):
        samples = watch.export_samples(slots[part]) if marks else {}
        yield SavedWatch(members[part], shared, watch.blob, marks, states, accounted_for, state, samples)


def _export(watch: BaselineWatch, slots: Ints) -> Arrays:
    return {} if watch.failure else watch.scorer.export(slots)


def _in_frames(slots: Ints, export: Callable[[Ints], Arrays]) -> Iterator[tuple[slice, Arrays]]:
    """Some of the slots at a time, and their state."""
    start, count = 0, 1
    while start < len(slots):
        part = slice(start, start + count)
        yield part, (state := export(slots[part]))
        size = sum(array.nbytes for array in state.values()) + 1
        start, count = start + count, min(max(count * _FRAME_BYTES // size, 1), 4 * count)
