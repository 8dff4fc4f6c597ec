"""One monitor's streams, from decoded rows to scores and alerts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch, Rejection
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine import precompiling
from bsimon.monitor.engine.acting import Acting
from bsimon.monitor.engine.detail import StreamDetail, take_detail
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.intake import Taken
from bsimon.monitor.engine.loading import load
from bsimon.monitor.engine.output import Output, Saved, Snapshot, WindowScores
from bsimon.monitor.engine.running import absent_column
from bsimon.monitor.engine.sample import MOST_FEATURES, TOO_MANY_FEATURES
from bsimon.monitor.engine.saving import save
from bsimon.monitor.engine.sentences import duration
from bsimon.monitor.engine.snapshot import take_snapshot
from bsimon.monitor.engine.streams import Admission
from bsimon.monitor.engine.watch import Scored
from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.blobs import BlobStore


class Engine:
    """It has no thread and no clock: `now` is the wall clock, in seconds since the epoch.

    Scores and drift alerts depend on the rows alone, never on their batches or on when they arrived.
    """

    def __init__(
        self,
        config: ScoringConfig,
        name: str = "",
        sizes: Mapping[str, Span] | None = None,
        blobs: BlobStore | None = None,
        details: bool = False,
        saves: bool = True,
    ) -> None:
        """Raises UserError for a file that will not do.

        `sizes` gives some keys their own baseline size. With `details` it keeps what `detail` needs. Without
        `saves` it is never saved, and lets go of a baseline's rows once it has learned from them.
        """
        self.name = name
        self._fleet = Fleet(config, sizes or {}, blobs, details, saves)
        self._events = self._fleet.events
        self.needs_times = self._fleet.needs_times
        self.waiting = self._fleet.baselines.waiting
        """No stream waits unless its `quota` is set. Before any call but `ingest`, `end_recording`, `tick`,
        `snapshot` and `detail`, the streams that it concerns must `catch_up`."""
        self._changes = 0

    def ingest(self, batch: Batch, now: float) -> Output:
        if batch.others:
            return Output.join(
                [self.ingest(part, now) for part in (replace(batch, others=()), *batch.others)]
            )
        fleet = self._change(now)
        self._events.notes(batch.notes)
        self._events.reject(batch.rejections)
        if batch.replaces:
            return self._replace(batch, now)
        if batch.ended:
            self._end(batch.ended)
        if not len(batch):
            return self._events.flush()
        if refusal := self._refusal(batch):
            self._events.reject([refusal])
            return self._events.flush()
        if self.needs_times and batch.times is None:
            self._events.note("rows have no time, so they are stamped as they arrive", "arrival", 1)
            batch = replace(batch, times=np.full(len(batch), round(now * 1e9)))
        if absent := absent_column(fleet.config, batch):
            self._events.note(f"{absent}; rows without it leave a stream running or stopped", "running", 1)
        if fleet.baselines.shared is None:
            precompiling.expect(len(batch.features))
        self._retire_silent()
        admission = fleet.intake.admit(batch, partial(fleet.staleness.abandoned, now=now))
        self._admit(admission)
        return self._score(fleet.intake.take(batch, admission))

    def catch_up(self, key: str) -> Output:
        """A stream that waits learns its baseline, and its rows since then are scored."""
        self._catch_up(self._change(self._fleet.now).streams.find_all([key]))
        return self._events.flush()

    def waiting_rows(self) -> dict[str, int]:
        """The keys that wait, in turn. None has had an alert of a later row than the one given here."""
        streams, stops, learners = self._fleet.streams, self._fleet.stops, self._fleet.baselines.learners
        return {
            streams.key(stream): stops.recount_row(stream, learners.last_row(stream))
            for stream in self.waiting.streams
        }

    def end_recording(self, now: float) -> Output:
        """A file has ended. Rows held for their stamps are settled; any that follow come after a break."""
        return self._score(self._change(now).intake.end())

    def tick(self, now: float) -> Output:
        fleet = self._change(now)
        Acting(fleet).end_pauses(fleet.streams.live[fleet.pauses.until(fleet.streams.live) <= now])
        self._retire_silent()
        gone = fleet.staleness.mark(fleet.streams.live, now)
        fleet.latest["fresh"][gone] = False
        # A key that came once or twice was never a machine to miss.
        for stream in gone[fleet.streams.established[gone]].tolist():
            text = f"no rows have arrived for {duration(now - fleet.staleness.state['last_seen'][stream])}"
            fleet.announce(stream, fleet.streams.key(stream), "stale", None, text)
        return self._events.flush()

    def snapshot(self, now: float) -> Snapshot:
        """Rows that wait are counted only once they have been scored."""
        snapshot = take_snapshot(self._fleet, now)
        if not (waiting := self.waiting_rows()):
            return snapshot
        rows = np.array(list(map(waiting.get, snapshot.keys, snapshot.rows.tolist())))
        return replace(snapshot, rows=rows, accepted=snapshot.accepted - self.waiting.rows)

    def detail(self, key: str) -> StreamDetail | None:
        """None if the key has no stream, or the stream is learning. The engine must keep `details`."""
        return take_detail(self._fleet, key)

    def rows_to_window(self, key: str) -> int:
        """The fewest further rows of a stream that could close a window."""
        if (stream := self._fleet.streams.find(key)) is None:
            return 1
        held = self._fleet.intake.held
        coming = 0 if held is None else int(np.count_nonzero(held.streams == stream))
        return max(self._fleet.baselines.rows_to_window(stream) - coming, 1)

    def misfit(self, batch: Batch) -> str | None:
        """Why no row of this batch can be scored under these settings, if none can."""
        refusal = self._refusal(batch)
        return refusal.example if refusal else None

    def save(self) -> Saved:
        """Without a blob store, the data holds the blobs too.

        Raises OSError if the blob store cannot be written; the engine is then unharmed.
        """
        assert not self.waiting.streams, "the rows of waiting streams would be lost"
        changes = self._changes
        return save(self._fleet, lambda: self._changes == changes)

    def load(self, data: bytes | memoryview | Iterable[bytes], now: float) -> Output:
        """Take in what `save` gave, in one piece (a view of a mapped file will do) or in its own pieces.

        The time since then makes no stream stale. Streams with the same keys are replaced. Raises UserError
        for data that is damaged or of a newer format, and then holds none of its streams.
        """
        load(self._change(now), data)
        return self._events.flush()

    def resume(self, now: float) -> None:
        """The daemon was down since the last call's `now`, so that time makes no stream stale.

        Call it after rows have been replayed with their original `now`.
        """
        self._fleet.staleness.excuse(self._fleet.streams.live, now - self._fleet.now)
        self._change(now)

    def act(self, action: Callable[[Acting], None], now: float) -> Output:
        """Do what an operator asks. Raises UserError, and then nothing has changed."""
        before = self._fleet.now
        try:
            action(Acting(self._change(now)))
        except UserError:
            self._fleet.now = before
            raise
        return self._events.flush()

    def _end(self, keys: tuple[str, ...]) -> None:
        fleet = self._fleet
        gone = fleet.streams.find_all(keys)
        gone = gone[~fleet.staleness.state["stale"][gone] & ~fleet.pauses.paused(gone)]
        fleet.staleness.state["stale"][gone], fleet.latest["fresh"][gone] = True, False
        for stream in gone.tolist():
            fleet.streams.establish(key := fleet.streams.key(stream))
            fleet.announce(stream, key, "stale", None, "its source says that it is offline")

    def _replace(self, batch: Batch, now: float) -> Output:
        """What streams have learned from a mixture is of no use. Their rows have been counted already."""
        fleet, mixed = self._fleet, self._fleet.streams.find_all(batch.replaces)
        self._catch_up(mixed)
        keys = {stream: fleet.streams.key(stream) for stream in mixed.tolist()}
        fleet.retire(keys, "mixed several machines or sensors, so its rows are read anew")
        for stream, key in keys.items():
            fleet.streams.remove(stream)
            fleet.unpark(key)
        output = self.ingest(replace(batch, replaces=(), rejections=(), notes=()), now)
        self._events.accepted -= output.accepted
        return replace(output, accepted=0)

    def _change(self, now: float) -> Fleet:
        self._changes += 1
        self._fleet.now = now
        return self._fleet

    def _refusal(self, batch: Batch) -> Rejection | None:
        baselines = self._fleet.baselines
        if misfit := baselines.misfit(batch):
            return Rejection("baseline_mismatch", len(batch), misfit)
        # Streams may each have features of their own, so it is a row that must be too wide.
        wide = baselines.shared is None and len(batch.features) > MOST_FEATURES
        if wide and np.sum(~np.isnan(batch.values), axis=1).min() > MOST_FEATURES:
            return Rejection("feature_limit", len(batch), f"the input has {TOO_MANY_FEATURES}")
        return None

    def _retire_silent(self) -> None:
        fleet, after = self._fleet, self._fleet.config.limits.forget_after
        if self.waiting.streams:  # One that may lose its place has its turn first.
            waiting = self.waiting.numbers()
            self._catch_up(waiting[fleet.staleness.abandoned(waiting, fleet.now)])
        if after is None:
            return
        live = fleet.streams.live
        if gone := live[fleet.staleness.silence(live, fleet.now) >= after.length / 1e9].tolist():
            self._catch_up(np.array(gone))
            why = f"has been silent for {describe_span(after)} (limits.forget_after)"
            fleet.retire({stream: fleet.streams.key(stream) for stream in gone}, why)
            for stream in gone:
                fleet.streams.remove(stream)

    def _admit(self, admission: Admission) -> None:
        fleet = self._fleet
        if admission.opened:
            fleet.reserve()
            if admission.evicted:
                fleet.retire(admission.evicted, "had fallen silent, and lost its place to a busier key")
            fleet.open(np.array(admission.opened))
        for stream in fleet.staleness.hear(admission.streams[admission.streams >= 0], fleet.now).tolist():
            fleet.announce(stream, fleet.streams.key(stream), "stale", "recovered", "rows are arriving again")

    def _score(self, taken: Taken) -> Output:
        self._events.reject(taken.rejections)
        for note, topic in taken.clock_notes:
            self._events.note(note, topic)
        if taken.block is None:
            return self._events.flush(accepted=taken.stopped)
        parts = list(self._fleet.baselines.score(taken.block, self._fleet.now))
        windows, refused = self._record(parts, taken.block.streams)
        return self._events.flush(windows, len(taken.block) + taken.stopped - refused)

    def _catch_up(self, streams: Ints) -> None:
        for stream in streams.tolist():
            if stream in self.waiting.streams:
                parts = list(self._fleet.baselines.catch_up(stream, self._fleet.now))
                self._record(parts, np.array([stream]))

    def _record(self, parts: list[Scored], streams: Ints) -> tuple[WindowScores, int]:
        """Returns the windows in order, and how many rows could not be scored."""
        fleet = self._fleet
        windows = parts[0].windows if parts else WindowScores.empty()
        closed_by = np.concatenate([np.zeros(0, np.int64), *(part.closed_by for part in parts)])
        if len(parts) > 1:
            order = np.argsort(closed_by, kind="stable")
            windows, closed_by = WindowScores.join([part.windows for part in parts])[order], closed_by[order]
        if len(windows):
            windows = fleet.stops.recount_windows(windows)
            fleet.record(windows)
        refusals = [part.refusal for part in parts if part.refusal]
        if refusals:
            self._events.reject(refusals)
            # Scores that can no longer change are unknown.
            streams = np.unique(streams)
            for watch, places, _ in fleet.baselines.watches(streams):
                fleet.latest["fresh"][streams[places]] &= not watch.failure
        raised = sorted((entry for part in parts for entry in part.alerts), key=itemgetter(0))
        lines, recounted = [], fleet.stops.recount_alerts((alert for _, alert in raised), fleet.streams)
        for (place, _), alert in zip(raised, recounted, strict=True):
            # Its stream must stay, for the alert to be resolved.
            fleet.streams.establish(alert.stream)
            lines.append((place, self._events.alert(alert)))
        if fleet.recorder:
            fleet.recorder.record(parts, streams, windows, closed_by, lines)
        fleet.stops.note_scored(but=self.waiting.streams)
        return replace(windows, keys=fleet.streams.keys), sum(refusal.count for refusal in refusals)
