"""One monitor's streams, from decoded rows to scores and alerts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Literal

import numpy as np

from core.arrays import Ints
from core.slots import SlotArrays
from core.span import Span
from core.timeline import NO_TIME
from monitor.batch import Batch, Rejection
from monitor.config.scoring import ScoringConfig
from monitor.engine.baselines import Baselines, OwnBaselines, SharedBaseline
from monitor.engine.intake import Intake, Taken
from monitor.engine.journal import Journal
from monitor.engine.labels import StateLabels
from monitor.engine.output import Alert, Output, Saved, Snapshot, WindowScores
from monitor.engine.sentences import about, duration
from monitor.engine.settings import needs_times, settings_of
from monitor.engine.shared import open_shared
from monitor.engine.snapshot import take_snapshot
from monitor.engine.staleness import Staleness
from monitor.engine.streams import Admission, Streams
from monitor.engine.watch import Watch
from monitor.errors import UserError
from monitor.state.vault import Vault


class Engine:
    """It has no thread and no clock: `now` is the wall clock, in seconds since the epoch.

    Scores and drift alerts depend on the rows alone, never on their batches or on when they arrived.
    """

    def __init__(
        self,
        config: ScoringConfig,
        name: str = "",
        sizes: Mapping[str, Span] | None = None,
        vault: Vault | None = None,
        details: bool = False,
    ) -> None:
        """`sizes` gives some keys their own baseline size. Raises UserError for a file that will not do."""
        self.name = name
        self._journal = Journal()
        self._staleness = Staleness(config.alerts.stale_after)
        self._state = SlotArrays(fresh=((), np.bool_))
        self._streams = Streams(config.limits.streams)

        shared = open_shared(config.baseline.file, config) if config.baseline.file else None
        settings = shared.baseline.settings if shared else settings_of(config)
        labels = StateLabels(shared.baseline.states if shared else ())
        self.needs_times = needs_times(settings, config.baseline.size)
        self._intake = Intake(self._streams, labels, settings.window, settings.step, self.needs_times)
        self._baselines: Baselines
        if shared is None:
            self._baselines = OwnBaselines(config, settings, sizes or {}, self._intake, self._journal)
            return
        try:
            watch = Watch(shared.baseline, labels)
        except ValueError as error:
            raise UserError(f"{config.baseline.file}: {error}") from None
        self._baselines = SharedBaseline(watch, self._intake, self._journal)
        self._journal.notes([f"shared {watch.describe()}", *shared.notes])

    def ingest(self, batch: Batch, now: float) -> Output:
        self._journal.notes(batch.notes)
        self._journal.reject(batch.rejections)
        if not len(batch):
            return self._journal.flush()
        if misfit := self.misfit(batch):
            self._journal.reject([Rejection("baseline_mismatch", len(batch), misfit)])
            return self._journal.flush()
        if self.needs_times and batch.times is None:
            self._journal.note("rows have no time, so they are stamped as they arrive", "arrival", 1)
            batch = replace(batch, times=np.full(len(batch), round(now * 1e9)))
        taken = self._intake.take(batch)
        self._admit(taken.admission, now)
        return self._score(taken, now)

    def end_recording(self, now: float) -> Output:
        """A file has ended. Rows held for their stamps are settled; any that follow come after a break."""
        return self._score(self._intake.end(), now)

    def tick(self, now: float) -> Output:
        gone = self._staleness.mark(len(self._streams), now)
        self._state["fresh"][gone] = False
        # A key that came once or twice was never a machine to miss.
        for stream in gone[self._streams.established[gone]].tolist():
            silence = duration(now - self._staleness.state["last_seen"][stream])
            self._stale_alert(stream, "firing", f"no rows have arrived for {silence}", now)
        return self._journal.flush()

    def snapshot(self, now: float) -> Snapshot:
        fresh = self._state["fresh"]
        return take_snapshot(self._intake, self._baselines, self._staleness, self._journal, fresh, now)

    def save(self, keys: Iterable[str] | None = None) -> Saved:
        """All state, or that of some streams. Without a vault, the data holds the blobs too.

        Raises OSError if the vault cannot be written; the engine is then unharmed.
        """
        raise NotImplementedError

    def load(self, data: bytes | memoryview | Iterable[bytes], now: float) -> Output:
        """Take in what `save` gave, in one piece (a mapped file will do) or in its own pieces.

        It ends with `resume(now)`. Raises UserError for data that is damaged or of a newer format.
        """
        raise NotImplementedError

    def resume(self, now: float) -> None:
        """The daemon was down since the last call's `now`, so that time makes no stream stale.

        Call it after rows have been replayed with their original `now`.
        """
        raise NotImplementedError

    def forget(self, keys: Iterable[str]) -> None:
        """Drop streams that have moved elsewhere, with their alerts, and announce nothing."""
        raise NotImplementedError

    def relearn(self, keys: Iterable[str] | None, now: float) -> Output:
        """These streams, or all, learn a baseline of their own from their next rows, and their drift alerts
        resolve. Raises UserError, and changes nothing, if a key has no stream.
        """
        raise NotImplementedError

    def misfit(self, batch: Batch) -> str | None:
        """Why no row of this batch can be scored under these settings, if none can."""
        return self._baselines.misfit(batch)

    def _admit(self, admission: Admission, now: float) -> None:
        self._state.reserve(len(self._streams))
        self._staleness.state.reserve(len(self._streams))
        for stream, key in admission.evicted.items():
            self._baselines.close(stream)
            self._staleness.state.clear(stream)
            self._state.clear(stream)
            text = "had sent only a few rows, and lost its place to a busier key"
            self._journal.note(about(key, text), "the limit on streams")
        for stream in admission.opened:
            self._baselines.open(stream)
        for stream in self._staleness.hear(admission.streams[admission.streams >= 0], now).tolist():
            if (self._streams.key(stream), "stale") in self._journal.firing:
                self._stale_alert(stream, "resolved", "rows are arriving again", now)

    def _score(self, taken: Taken, now: float) -> Output:
        self._journal.reject(taken.rejections)
        for note in taken.resets:
            self._journal.note(note, "time starting anew")
        if taken.block is None:
            return self._journal.flush()
        parts = list(self._baselines.score(taken.block, now))
        windows = parts[0].windows if parts else WindowScores.empty()
        if len(parts) > 1:
            order = np.argsort(np.concatenate([part.closed_by for part in parts]), kind="stable")
            windows = WindowScores.join([part.windows for part in parts])[order]
        self._state["fresh"][windows.stream] = True
        refusals = [part.refusal for part in parts if part.refusal]
        if refusals:
            self._journal.reject(refusals)
            self._withdraw_stopped(np.unique(taken.block.streams))
        for _, alert in sorted((entry for part in parts for entry in part.alerts), key=itemgetter(0)):
            # Its stream must stay, for the alert to be resolved.
            self._streams.establish(alert.stream)
            self._journal.alert(alert)
        accepted = len(taken.block) - sum(refusal.count for refusal in refusals)
        return self._journal.flush(replace(windows, keys=self._streams.keys), accepted)

    def _withdraw_stopped(self, streams: Ints) -> None:
        """Scores that can no longer change are unknown."""
        watched = streams[~np.isin(streams, list(self._baselines.learners))]
        for watch, own, _ in self._baselines.watches(watched):
            if watch.failure:
                self._state["fresh"][own] = False

    def _stale_alert(self, stream: int, status: Literal["firing", "resolved"], text: str, now: float) -> None:
        key, timeline, alone = self._streams.key(stream), self._intake.timeline, np.array([stream])
        row, time = timeline.rows(alone).item(), timeline.latest(alone).item()
        stamp = None if time == NO_TIME else time
        self._journal.alert(Alert(key, row, stamp, status, about(key, text), kind="stale", raised_at=now))
