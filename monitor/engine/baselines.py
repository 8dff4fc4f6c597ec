"""Which baseline watches each stream: one that all share, its own, or none while it learns."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.allowance import Allowance
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.chain import with_chain
from bsimon.monitor.engine.events import EventLog
from bsimon.monitor.engine.fitting import FITTED_FILE, Fitted, adapt, fit, recipe
from bsimon.monitor.engine.labels import StateLabels
from bsimon.monitor.engine.learners import Learners
from bsimon.monitor.engine.learning import DEFAULT_ROWS, learn
from bsimon.monitor.engine.output import NO_TIME, Alert
from bsimon.monitor.engine.own import SOLE_SLOT, OwnWatches
from bsimon.monitor.engine.pool import POOL, Job
from bsimon.monitor.engine.sample import ThinnedSample
from bsimon.monitor.engine.sentences import about, describe_findings, listing
from bsimon.monitor.engine.settings import settings_of
from bsimon.monitor.engine.shared import open_shared
from bsimon.monitor.engine.store import Store
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.engine.volumes import VOLUMES_NEED_STATES, read_volumes
from bsimon.monitor.engine.waiting import Waiting
from bsimon.monitor.engine.watch import BaselineWatch, Scored
from bsimon.monitor.engine.youth import WEEK
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.names import find_all, respelled
from bsimon.monitor.state.baseline_file import BASELINE_FILE, NamedBaseline, read_baseline

Learned = tuple[NamedBaseline, Fitted]

_WINDOWS_TO_RELEARN = 4
_COLLECTED_AT_ONCE = 1 << 15
"""Rows. Each look at a young stream goes through the rest of them again."""


@dataclass(frozen=True)
class Origin:
    """A stream's own baseline, in the store. It is kept even while the settings make no use of it."""

    blob: str
    state_field: str | None
    requested: bool
    """Whether an operator asked for it, so that it goes before a shared one."""


class Baselines:
    def __init__(
        self,
        config: ScoringConfig,
        sizes: Mapping[str, Span],
        streams: StreamTable,
        events: EventLog,
        store: Store,
        allowance: Allowance | None,
        saves: bool,
    ) -> None:
        """Raises UserError for a file that will not do."""
        self._fields, self._sizes, self._saves = config.fields, sizes, saves
        self._streams, self._events, self._store, self._allowance = streams, events, store, allowance
        self.labels = StateLabels()
        self.shared: BaselineWatch | None = None
        self.shared_file = ""
        """A digest of the shared baseline's file."""
        self.settings, self._volumes = settings_of(config), read_volumes(config.regimes.volumes)
        self._size = config.baseline.size or Span(DEFAULT_ROWS)
        if config.baseline.file:
            self._share(config.baseline.file, config)
        self.grows = config.baseline.size is None and self.shared is None
        """Whether the baseline of a young stream does."""
        choice = (self._fields.features, self._fields.ignore, self._fields.state, self._fields.context)
        self.recipe = recipe(self.settings, choice, self._volumes, allowance is None)

        self.learners = Learners(self.settings, store)
        self.waiting = Waiting()
        self._ahead: dict[int, tuple[ThinnedSample, Job[Learned]]] = {}
        """Streams that are ready, and whose baselines other cores may learn before their turn."""
        self.own = OwnWatches(streams, events)
        self.origins: dict[int, Origin] = {}
        self.state = SlotArrays(requested=((), np.bool_))
        self._places = SlotArrays(shares=((), np.bool_), slot=((), np.int64))

    def _share(self, path: Path, config: ScoringConfig) -> None:
        learned = open_shared(path, config)
        try:
            fitted = self._fit(learned.baseline, learned.notes)
        except ValueError as error:
            raise UserError(f"{path}: {error}") from None
        self.shared = self.watch(fitted)
        self._events.notes([f"shared {fitted.describe()}", *fitted.notes])
        if self._saves and path.is_file():
            with path.open("rb") as file:
                self.shared_file = hashlib.file_digest(file, "sha256").hexdigest()
        # A stream that relearns keeps the fleet's window, so that its scores still compare.
        window = fitted.model.window
        self.settings = replace(learned.baseline.settings, window=window, step=fitted.model.step)
        self._volumes = learned.baseline.volumes
        least = 0 if window.timed else DEFAULT_ROWS
        self._size = Span(max(_WINDOWS_TO_RELEARN * window.length, least), window.timed)

    def _fit(self, named: NamedBaseline, notes: tuple[str, ...]) -> Fitted:
        return _fit(named, notes, self._allowance is not None)

    def reserve(self, places: int, allowance: Allowance | None) -> None:
        for state in (self.state, self._places, self.learners):
            state.reserve(places)
        if allowance and allowance != self._allowance:
            self._allowance = allowance
            for watch in self.own.watches.values():
                watch.shrink(allowance, portrait=True)
            if self.shared:
                self.shared.shrink(allowance, portrait=False)

    def watch(self, fitted: Fitted) -> BaselineWatch:
        return BaselineWatch(fitted, self.labels, self._allowance)

    def follows_fleet(self, streams: Ints) -> Flags:
        """Which streams the shared baseline is meant for."""
        return np.asarray(~self.state["requested"][streams] & (self.shared is not None))

    def open(self, streams: Ints, rows: Ints) -> None:
        """Start on streams that have had so many `rows`, with the best baseline at hand."""
        sharing = self.follows_fleet(streams)
        if self.shared and sharing.any():
            slots, late = self.join_shared(streams[sharing]), rows[sharing] > 0
            self.shared.scorer.join_late(slots[late], rows[sharing][late])
        for stream, row in zip(streams[~sharing].tolist(), rows[~sharing].tolist(), strict=True):
            if watch := self.refit(stream):
                watch.scorer.join_late(SOLE_SLOT, np.array([row]))
            else:
                self.begin_learning(stream, row)

    def join_shared(self, streams: Ints) -> Ints:
        assert self.shared is not None
        slots = self.shared.open(len(streams))
        self._places["shares"][streams], self._places["slot"][streams] = True, slots
        return slots

    def size(self, key: str) -> Span:
        """Of the baseline that a stream learns."""
        return self._sizes.get(key) or self._size

    def begin_learning(self, stream: int, row: int) -> None:
        key = self._streams.key(stream)
        self.learners.begin(stream, row, self.size(key), sole=not key)
        if self.is_damaged(stream):
            self.learners.suspend(stream)

    def is_damaged(self, stream: int) -> bool:
        return stream in self.origins and self._store.is_damaged(self.origins[stream].blob)

    def install(self, stream: int, fitted: Fitted, rows: RowBlock | None = None) -> BaselineWatch:
        """Watch the stream with a baseline of its own, whose `rows` may have come just now."""
        watch = self.watch(fitted)
        if self._allowance:
            watch.shrink(self._allowance, portrait=True)
        watch.open(1)
        if rows is not None:
            watch.prime(0, rows)
        self.own.watches[stream] = watch
        return watch

    def refit(self, stream: int) -> BaselineWatch | None:
        """Install the stream's stored baseline under the present settings, if it has one that suits them."""
        if (origin := self.origins.get(stream)) is None:
            return None
        try:
            if origin.state_field != self._fields.state:
                raise ValueError("fields.state has changed")
            stored = read_baseline(self._store.get(origin.blob), "its stored baseline")
            asked = self._fields.features
            if asked and not any(map(str.isdigit, asked)) and not find_all(asked, stored.features, False)[0]:
                raise ValueError("it has none of fields.features")
            is_young = bool(self.learners.youth.next_look(stream))
            named = adapt(stored, replace(self.settings, is_young=is_young), self._fields, self._volumes)
            notes = tuple(describe_findings(named.baseline.findings, named.features))
            return self.install(stream, self._fit(named, notes))
        except (ValueError, UserError) as error:
            text = f"its baseline cannot be used, and is set aside until another is learned: {error}"
            self._events.note(about(self._streams.key(stream), text), "baselines set aside")
            return None

    def stored_model(self, watch: BaselineWatch) -> str:
        if watch.blob is None:
            watch.blob = self._store.put(FITTED_FILE.encode(watch.fitted))
        return watch.blob

    def close(self, streams: Ints) -> dict[int, Origin]:
        """Returns the streams' own baselines, which the caller keeps or releases."""
        if self.shared:
            for slot in self._places["slot"][streams[self._places["shares"][streams]]].tolist():
                self.shared.scorer.close(slot)
        for watch in self.own.remove(streams):
            if watch.blob:
                self._store.release(watch.blob)
        self.waiting.drop(streams)
        for stream in self._ahead.keys() & streams.tolist():
            POOL.withdraw(self._ahead.pop(stream)[1])
        self.learners.end(streams)
        self.learners.spool.tidy()
        self._places.clear(streams)
        self.state.clear(streams)
        return {stream: self.origins.pop(stream) for stream in streams.tolist() if stream in self.origins}

    def score(self, block: RowBlock, now: float) -> Iterator[Scored]:
        sharing = self._places["shares"][block.streams]
        if sharing.all():
            yield self._score_shared(block, now)
            return
        if sharing.any():
            yield self._score_shared(block[sharing], now).at(np.flatnonzero(sharing))
        own = ~sharing
        collected = np.flatnonzero(self.learners.collecting(block.streams))
        for start in range(0, len(collected), _COLLECTED_AT_ONCE):
            yield from self._collect(block, collected[start : start + _COLLECTED_AT_ONCE], own, now)
        if own.all():
            yield from self.own.score(block, now)
        elif own.any():
            places = np.flatnonzero(own)
            yield from (scored.at(places) for scored in self.own.score(block[places], now))

    def _collect(self, block: RowBlock, rows: Ints, own: Flags, now: float) -> Iterator[Scored]:
        """Take these rows of learning or young streams, and clear `own` for each that is dealt with."""
        learners = self.learners
        while len(rows := rows[learners.collecting(block.streams[rows])]):
            if self.waiting.streams:
                held = self.waiting.hold(block, rows)
                own[rows[held]], rows = False, rows[~held]
            is_young, taken = learners.youth.growing(block.streams[rows]), rows
            rows, done = learners.add(block, taken)
            own[taken] = False
            own[rows] = True
            if len(young := taken[is_young & ~own[taken]]):
                for scored in self.own.score(block[young], now):
                    for place, alert in scored.alerts:
                        learners.youth.note(int(block.streams[young[place]]), alert)
                    yield scored.at(young)
            for turn, (stream, last) in enumerate(_last_rows(block, taken[~own[taken]], rows, done)):
                if self.waiting.quota <= 0:
                    self.waiting.streams[stream] = block[np.array([last])]
                elif ending := self._conclude(stream, block, last, now, done[turn + 1 :]):
                    yield Scored.of(last, ending)
            learners.spool.tidy()

    def catch_up(self, stream: int, now: float) -> Iterator[Scored]:
        """Give a waiting stream its turn, and score the rows that it has had meanwhile."""
        ready_at, blocks = self.waiting.release(stream)
        quota, self.waiting.quota = self.waiting.quota, math.inf
        try:
            if alert := self._conclude(stream, ready_at, 0, now, self.waiting.numbers()):
                yield Scored.of(0, alert)
            self.learners.spool.tidy()
            start = 1
            for block in blocks:
                places = start + np.arange(len(block))
                yield from (scored.at(places) for scored in self.score(block, now))
                start += len(block)
        finally:
            self.waiting.quota = quota

    def _conclude(self, stream: int, block: RowBlock, last: int, now: float, following: Ints) -> Alert | None:
        """The stream has the rows that it needed, up to the one at `last`. So have those `following`."""
        if not self.learners.youth.next_look(stream):
            self._learn_ahead(following[self.learners.learning(following)])
            self._graduate(stream)
        elif self._look_at_young(stream):
            return self._relearned(stream, block, last, now)
        return None

    def watches(self, streams: Ints) -> Iterator[tuple[BaselineWatch, Ints, Ints]]:
        """Each watch, where its streams are among these, and their slots. Learning streams have none."""
        sharing = self._places["shares"][streams]
        if self.shared and sharing.any():
            yield self.shared, np.flatnonzero(sharing), self._places["slot"][streams[sharing]]
        places = np.flatnonzero(~sharing & ~self.learners.learning(streams))
        for stream, place in zip(streams[places].tolist(), places[:, None], strict=True):
            yield self.own.watches[stream], place, SOLE_SLOT

    def rows_to_window(self, stream: int) -> int:
        """The fewest further rows that could close one. A new baseline brings steps of its own."""
        own = np.array([stream])
        counts = [watch.scorer.rows_to_window(int(slots[0])) for watch, _, slots in self.watches(own)]
        if self.learners.collecting(own)[0]:
            counts.append(self.learners.rows_to_go(stream))
        return min(counts)

    def misfit(self, batch: Batch) -> str | None:
        """Why no row of this batch can be scored, if none can."""
        if self.shared is None:
            return VOLUMES_NEED_STATES if self._volumes and batch.states is None else None
        features = self.shared.features
        if self.shared.states and batch.states is None:
            return (
                "the baseline has given states; name the input's column of them with --state (fields.state)"
            )
        if not self.shared.states and set(features).isdisjoint(respelled(batch.features, features)):
            return (
                f"the baseline has the features {listing(features)}, and the input {listing(batch.features)}"
            )
        return None

    def _score_shared(self, block: RowBlock, now: float) -> Scored:
        assert self.shared is not None
        features, block = self.shared.features, self.shared.respell(block)
        if block.features != features and (absent := [n for n in features if n not in block.features]):
            self._events.note(
                f"in the baseline but not in the input, so missing: {listing(absent)}", "absent", 1
            )
        self.shared.point_out(block, "", self._events)
        return self.shared.score(self._places["slot"].take(block.streams), block, self._streams, now)

    def _learn_ahead(self, streams: Ints) -> None:
        for stream in streams[: POOL.prepare(len(streams))].tolist():
            if stream not in self._ahead:
                # If rows are damaged, the stream finds them missing at its turn.
                with suppress(UserError):
                    _, job = self._ahead[stream] = self._plan(stream, None)
                    POOL.submit(job)

    def _plan(self, stream: int, unhealthy: Ints | None) -> tuple[ThinnedSample, Job[Learned]]:
        """Take out the rows that the stream has collected. Raises UserError if they are damaged."""
        learners, sample = self.learners, self.learners.sample(stream)
        settings = replace(self.settings, is_young=self._may_grow(stream) and learners.age(stream)[1] < WEEK)
        learning = partial(learn, sample, self.labels, self._fields, settings, unhealthy, learners.companions)
        return sample, Job(partial(_learn_and_fit, learning, self._volumes, self._allowance is not None))

    def _may_grow(self, stream: int) -> bool:
        return self.grows and self._streams.key(stream) not in self._sizes

    def _graduate(self, stream: int) -> None:
        try:
            self._learn(stream, None)
        except (ValueError, UserError) as error:
            if stream not in self.learners.failures:
                text = f"no baseline can be learned from the first rows, so later ones will be tried: {error}"
                self._events.note(about(self._streams.key(stream), text), "failed baselines")
            self.learners.fail(stream, str(error))

    def _look_at_young(self, stream: int) -> bool:
        """Says whether its baseline has grown, and so ended a change."""
        youth, key = self.learners.youth, self._streams.key(stream)
        try:
            watch = self.own.watches[stream].scorer.watch
            if youth.is_due(stream) and watch.is_home(0, may_creep=youth.has_drifted(stream)):
                self._learn(stream, youth.unhealthy(stream))
                return watch.has_changed(0)
            if youth.goes_on(stream, *self.learners.age(stream)):
                self.learners.collect_on(stream, sole=not key)
            else:
                self.learners.end(np.array([stream]))
        except (ValueError, UserError) as error:
            self._events.note(about(key, f"its baseline stays as it is: {error}"), "failed baselines")
            self.learners.end(np.array([stream]))
        return False

    def _relearned(self, stream: int, block: RowBlock, at: int, now: float) -> Alert:
        key, stamp = self._streams.key(stream), int(block.stamps[at])
        text = about(key, "it comes back by itself, so this is now part of its young baseline")
        row, time = int(block.number[at]) + 1, None if stamp == NO_TIME else stamp
        return Alert(key, row, time, "resolved", text, kind="change", raised_at=now, reason="relearned")

    def _learn(self, stream: int, unhealthy: Ints | None) -> None:
        """From the rows collected. Raises ValueError or UserError, and then leaves its watch as it was."""
        key, alone, learners = self._streams.key(stream), np.array([stream]), self.learners
        self.waiting.quota -= 1
        sample, job = self._ahead.pop(stream) if stream in self._ahead else self._plan(stream, unhealthy)
        named, fitted = POOL.result(job)
        former = self.own.watches.get(stream)
        self.install(stream, fitted, sample.rows())
        if former and former.blob:
            self._store.release(former.blob)

        if self._may_grow(stream) and learners.youth.begin(
            stream, named.baseline, self.settings.lag, *learners.age(stream)
        ):
            learners.put_back(stream, sample)
            learners.failures.pop(stream, None)
            learners.collect_on(stream, sole=not key)
        else:
            learners.end(alone)
        if self._saves:
            blob = self._store.put(BASELINE_FILE.encode(named))
            if origin := self.origins.get(stream):
                self._store.release(origin.blob)
            self.origins[stream] = Origin(blob, self._fields.state, bool(self.state["requested"][stream]))
        grown = "it is young, and has come back by itself, so it now has a " if former else ""
        self._events.notes(
            [about(key, note) for note in (grown + fitted.describe(), *fitted.notes)], "baselines"
        )


def _fit(named: NamedBaseline, notes: tuple[str, ...], portray: bool) -> Fitted:
    return with_chain(fit(named, notes, portray), named.baseline)


def _learn_and_fit(
    learning: Callable[[], tuple[NamedBaseline, list[str]]],
    volumes: Mapping[str, float] | None,
    portray: bool,
) -> Learned:
    named, notes = learning()
    return named, _fit(replace(named, volumes=volumes), tuple(notes), portray)


def _last_rows(block: RowBlock, taken: Ints, left: Ints, streams: Ints) -> Iterator[tuple[int, int]]:
    """Each stream with the last of its rows that was `taken`, or if none was, the first that is `left`."""
    if len(streams):
        rows = np.concatenate([taken[::-1], left])
        found, first = np.unique(block.streams[rows], return_index=True)
        yield from zip(streams.tolist(), rows[first[found.searchsorted(streams)]].tolist(), strict=True)
