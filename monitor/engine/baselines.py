"""The two ways in which streams come by a baseline: one shared by all, or each its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from core.arrays import Ints
from core.settings import Settings
from core.slots import SlotArrays
from core.span import Span
from monitor.batch import Batch
from monitor.config.scoring import ScoringConfig
from monitor.engine.block import Block
from monitor.engine.intake import Intake
from monitor.engine.journal import Journal
from monitor.engine.learning import DEFAULT_ROWS, KEYED_BUDGET, SOLE_BUDGET, Learner, learn
from monitor.engine.sentences import about, listing
from monitor.engine.volumes import VOLUMES_NEED_STATES, read_volumes
from monitor.engine.watch import Scored, Watch


class Baselines(ABC):
    learners: Mapping[int, Learner]
    """The streams that are not watched yet."""

    @abstractmethod
    def open(self, stream: int) -> None: ...

    @abstractmethod
    def close(self, stream: int) -> None: ...

    @abstractmethod
    def score(self, block: Block, now: float) -> Iterator[Scored]: ...

    @abstractmethod
    def watches(self, streams: Ints) -> Iterator[tuple[Watch, Ints, Ints]]:
        """For streams that are not learning, in order: each watch, its streams and their slots."""

    @abstractmethod
    def misfit(self, batch: Batch) -> str | None:
        """Why no row of this batch can be scored, if none can."""


class SharedBaseline(Baselines):
    def __init__(self, watch: Watch, intake: Intake, journal: Journal) -> None:
        self.learners = {}
        self._watch, self._streams, self._journal = watch, intake.streams, journal
        self._state = SlotArrays(slot=((), np.int64))

    def open(self, stream: int) -> None:
        self._state.reserve(stream + 1)
        self._state["slot"][stream] = self._watch.scorer.open()

    def close(self, stream: int) -> None:
        self._watch.scorer.close(int(self._state["slot"][stream]))

    def score(self, block: Block, now: float) -> Iterator[Scored]:
        features = self._watch.features
        if block.features != features and (absent := [n for n in features if n not in block.features]):
            self._journal.note(
                f"in the baseline but not in the input, so missing: {listing(absent)}", "absent", 1
            )
        _point_out(self._watch.unwatched(block), "", self._journal)
        yield self._watch.score(self._state["slot"][block.streams], block, self._streams, now)

    def watches(self, streams: Ints) -> Iterator[tuple[Watch, Ints, Ints]]:
        if len(streams):
            yield self._watch, streams, self._state["slot"][streams]

    def misfit(self, batch: Batch) -> str | None:
        features = self._watch.features
        if self._watch.states and batch.states is None:
            return (
                "the baseline has given states; name the input's column of them with --state (fields.state)"
            )
        if not self._watch.states and set(features).isdisjoint(batch.features):
            return (
                f"the baseline has the features {listing(features)}, and the input {listing(batch.features)}"
            )
        return None


@dataclass(frozen=True)
class _Watched:
    watch: Watch
    slot: int


class OwnBaselines(Baselines):
    def __init__(
        self,
        config: ScoringConfig,
        settings: Settings,
        sizes: Mapping[str, Span],
        intake: Intake,
        journal: Journal,
    ) -> None:
        self.learners: dict[int, Learner] = {}
        self._watched: dict[int, _Watched] = {}
        self._config, self._settings, self._sizes = config, settings, sizes
        self._volumes = read_volumes(config.regimes.volumes)
        self._streams, self._labels, self._journal = intake.streams, intake.labels, journal

    def open(self, stream: int) -> None:
        key = self._streams.key(stream)
        size = self._sizes.get(key) or self._config.baseline.size or Span(DEFAULT_ROWS)
        self.learners[stream] = Learner(size, self._settings, KEYED_BUDGET if key else SOLE_BUDGET)

    def close(self, stream: int) -> None:
        self.learners.pop(stream, None)
        self._watched.pop(stream, None)

    def score(self, block: Block, now: float) -> Iterator[Scored]:
        for stream, places, rows in block.by_stream():
            while len(rows) and (learner := self.learners.get(stream)):
                used = learner.add(rows)
                places, rows = places[used:], rows[used:]
                if learner.complete:
                    self._graduate(stream, learner)
            if len(rows):
                own = self._watched[stream]
                _point_out(own.watch.unwatched(rows), self._streams.key(stream), self._journal)
                scored = own.watch.score(np.full(len(rows), own.slot), rows, self._streams, now)
                alerts = [(int(places[at]), alert) for at, alert in scored.alerts]
                yield replace(scored, closed_by=places[scored.closed_by], alerts=alerts)

    def watches(self, streams: Ints) -> Iterator[tuple[Watch, Ints, Ints]]:
        for stream, alone in zip(streams.tolist(), streams[:, None], strict=True):
            own = self._watched[stream]
            yield own.watch, alone, np.array([own.slot])

    def misfit(self, batch: Batch) -> str | None:
        return VOLUMES_NEED_STATES if self._volumes and batch.states is None else None

    def _graduate(self, stream: int, learner: Learner) -> None:
        key = self._streams.key(stream)
        try:
            baseline, notes = learn(learner.sample, self._labels, self._config.fields, self._settings)
            watch = Watch(replace(baseline, volumes=self._volumes), self._labels)
            slot = watch.scorer.open()
            watch.prime(slot, learner.sample.rows())
        except ValueError as error:
            if not learner.failure:
                text = f"no baseline can be learned from the first rows, so later ones will be tried: {error}"
                self._journal.note(about(key, text), "failed baselines")
            learner.fail(str(error))
            return
        self._watched[stream] = _Watched(watch, slot)
        del self.learners[stream]
        self._journal.notes([about(key, note) for note in (watch.describe(), *notes)], "baselines")


def _point_out(unwatched: list[str], key: str, journal: Journal) -> None:
    if unwatched:
        journal.note(about(key, f"not in the baseline, so not watched: {listing(unwatched)}"), "new features")
