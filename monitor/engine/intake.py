"""From decoded batches to accepted rows: keys become streams, labels numbers, and stamps clocks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.core.rows import NO_STATE
from bsimon.core.span import Span
from bsimon.core.timeline import EARLY, FROZEN, FROZEN_FIRST, HELD, HOUR, LATE, NO_TIME, RESET, Timeline
from bsimon.monitor.batch import Batch, Rejection
from bsimon.monitor.engine.block import Routed, RowBlock
from bsimon.monitor.engine.labels import MOST_STATES, PAST_LIMIT, StateLabels
from bsimon.monitor.engine.output import iso_time
from bsimon.monitor.engine.running import Stops
from bsimon.monitor.engine.sentences import about
from bsimon.monitor.engine.streams import LONGEST_KEY, TOO_LONG, TURNED_AWAY, Admission, StreamTable

_STANDING = "clocks that stand still"
_CLOCK_NOTES = {
    RESET: ("time starts anew at {}; rows are taken in the order given", "time starting anew"),
    FROZEN: ("its clock stands still at {}; rows are taken to come at their usual pace", _STANDING),
    FROZEN_FIRST: (
        "its clock stands still at {}, so no baseline or window that is a duration can end; "
        "mend the clock, or give those in rows",
        _STANDING,
    ),
}


@dataclass
class Taken:
    """What became of one batch."""

    admission: Admission
    block: RowBlock | None = None
    """None if no row is to be judged."""
    stopped: int = 0
    """Rows that were accepted, and failed the `running` condition."""
    rejections: list[Rejection] = field(default_factory=list)
    clock_notes: list[tuple[str, str]] = field(default_factory=list)
    """Each with its topic."""


class Intake:
    def __init__(
        self,
        streams: StreamTable,
        labels: StateLabels,
        stops: Stops,
        window: Span | None,
        step: Span | None,
        timed: bool,
    ) -> None:
        """`timed` says whether anything at all is measured in time."""
        self.streams = streams
        self.labels = labels
        self.stops = stops
        # At least an hour, so that no row is lost when clocks go back in autumn.
        lengths = [span.length for span in (window, step) if span and span.timed]
        allowance = max(HOUR, *lengths) if lengths else None
        self.timeline = Timeline(timed, allowance, step.length if step and step.timed else 1)
        self.held: Routed | None = None

    def admit(self, batch: Batch, abandoned: Callable[[Ints], Flags] | None = None) -> Admission:
        keys, codes = _keys(batch)
        rows = np.bincount(codes, minlength=len(keys)) if len(keys) > 1 else np.array([len(batch)])
        admission = self.streams.admit(keys, rows, abandoned)
        self.timeline.reserve(self.streams.places)
        self.stops.reserve(self.streams.places)
        return admission

    def take(self, batch: Batch, admission: Admission) -> Taken:
        """The streams that the admission evicted must have been forgotten."""
        _, codes = _keys(batch)
        taken = Taken(admission)
        stamps = (
            np.full(len(batch), NO_TIME) if batch.times is None else np.require(batch.times, None, ["C", "W"])
        )
        states = np.full(len(batch), NO_STATE) if batch.states is None else self.labels.number(batch.states)
        routed = Routed(batch.features, batch.values, taken.admission.streams.take(codes), stamps, states)
        breaks = batch.breaks
        if len(batch) and (routed.streams.min() < 0 or states.min() == PAST_LIMIT):
            taken.rejections += self._past_limits(routed, batch)
            within = (routed.streams >= 0) & (states != PAST_LIMIT)
            routed, breaks = routed[within], None if breaks is None else breaks[within]

        if self.held is not None and (due := np.isin(self.held.streams, taken.admission.streams)).any():
            routed = Routed.join([self.held[due], routed])
            breaks = None if breaks is None else np.append(np.zeros(due.sum(), np.bool_), breaks)
            self._keep_held(~due)
        return self._place(routed, taken, final=False, breaks=breaks)

    def end(self) -> Taken:
        """The end of a recording. Held rows are settled, and whatever comes next starts after a break."""
        taken = Taken(Admission(np.zeros(0, np.int64), [], {}))
        held, self.held = self.held, None
        if held is not None:
            self._place(held, taken, final=True)
        self.timeline.seam(self.streams.places)
        return taken

    def running_rows(self, streams: Ints) -> Ints:
        """How many rows of each stream have gone on to be judged or learned from."""
        return self.timeline.rows(streams) - self.stops.rows(streams)

    def hold(self, rows: Routed) -> None:
        self.held = rows if self.held is None else Routed.join([self.held, rows])

    def forget(self, streams: Ints) -> None:
        self.timeline.clear(streams)
        self.stops.clear(streams)
        if self.held is not None:
            self._keep_held(~np.isin(self.held.streams, streams))

    def _place(self, routed: Routed, taken: Taken, final: bool, breaks: Flags | None = None) -> Taken:
        placed = self.timeline.place(routed.streams, routed.stamps, final)
        if placed.fate.any():
            self._account(routed, placed.fate.astype(np.int64), taken)
        if len(placed.order) < len(routed) or (placed.order[1:] < placed.order[:-1]).any():
            routed = routed[placed.order]
        if len(routed):
            block = RowBlock(
                **vars(routed),
                number=placed.number,
                clock=placed.clock,
                before=placed.before,
                breaks=placed.breaks if breaks is None else placed.breaks | breaks[placed.order],
            )
            block = self.stops.sift(block)
            taken.block, taken.stopped = block if len(block) else None, len(routed) - len(block)
        return taken

    def _account(self, routed: Routed, fate: Ints, taken: Taken) -> None:
        def tell(row: int, text: str) -> str:
            return about(
                self.streams.key(routed.streams[row]), text.format(iso_time(int(routed.stamps[row])))
            )

        if (fate == HELD).any():
            self.hold(routed[fate == HELD])
        for kind, reason, side in ((LATE, "late", "behind"), (EARLY, "future", "ahead of")):
            if len(rows := np.flatnonzero(fate == kind)):
                example = tell(rows[0], f"a row stamped {{}} is too far {side} the rows around it")
                taken.rejections.append(Rejection(reason, len(rows), example))
        for kind, (text, topic) in _CLOCK_NOTES.items():
            if len(rows := np.flatnonzero(fate == kind)):
                taken.clock_notes.append((tell(rows[0], text), topic))

    def _past_limits(self, routed: Routed, batch: Batch) -> list[Rejection]:
        keys, codes = _keys(batch)
        checks = {
            "stream_limit": (
                routed.streams == TURNED_AWAY,
                f"there are already {self.streams.limit:,} streams (limits.streams, or --max-streams)",
            ),
            "key_length": (routed.streams == TOO_LONG, f"a key may have {LONGEST_KEY} characters at most"),
            "state_limit": (
                (routed.states == PAST_LIMIT) & (routed.streams >= 0),
                f"a monitor may have {MOST_STATES:,} state labels at most",
            ),
        }
        return [
            Rejection(reason, int(rows.sum()), about(keys[codes[rows.argmax()]][:60], why))
            for reason, (rows, why) in checks.items()
            if rows.any()
        ]

    def _keep_held(self, rows: Flags) -> None:
        self.held = self.held[rows] if self.held is not None and rows.any() else None


def _keys(batch: Batch) -> tuple[tuple[str, ...], Ints]:
    """The batch's distinct keys, and each row's place among them. A row without a key has the empty one."""
    if batch.keys is None:
        return ("",), np.zeros(len(batch), np.int64)
    names, codes = batch.keys.names, batch.keys.codes
    if names and not (codes < 0).any():
        return names, codes
    names = names if "" in names else (*names, "")
    return names, np.where(codes < 0, names.index(""), codes)
