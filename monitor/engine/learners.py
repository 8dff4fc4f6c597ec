"""The streams that are collecting rows for a baseline of their own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.settings import Settings
from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span
from bsimon.core.timeline import FROZEN_ROWS
from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.learning import KEYED_BUDGET, LEAST_ROWS, RETRYING, SOLE_BUDGET, time_covered
from bsimon.monitor.engine.sample import BOOKKEEPING_COLUMNS, STRETCH, ThinnedSample, Thinning
from bsimon.monitor.engine.sentences import count, duration
from bsimon.monitor.engine.spool import Spool
from bsimon.monitor.engine.store import Store
from bsimon.monitor.engine.youth import Youth
from bsimon.monitor.errors import UserError
from bsimon.monitor.inference.features import Companions

BASELINE_DAMAGED = "its stored baseline is damaged; restore it, or relearn while the machine is healthy"

_YOUNG_BUDGET_PART = 4
_YOUNG_STRETCH = 256
"""Short, so that a thinned week still has every hour of the day."""


@dataclass(frozen=True)
class Progress(Sequence[str]):
    """How far each of some streams is. As a sequence, the same in words, which are made when asked for."""

    columns: Arrays
    failures: Mapping[int, str]

    @property
    def learning(self) -> Flags:
        return np.asarray(self.columns["length"] > 0)

    @property
    def shares(self) -> Floats:
        seen, length = self.columns["seen"], np.maximum(self.columns["length"], 1)
        of_time = np.minimum(self.columns["elapsed"] / length, seen / LEAST_ROWS)
        shares = np.minimum(np.where(self.columns["timed"], of_time, seen / length), 1.0)
        return np.where(self.learning, shares, 1.0)

    def __len__(self) -> int:
        return len(self.columns["seen"])

    def __getitem__(self, index: Any) -> Any:
        seen, elapsed, length, timed, stream = (
            self.columns[name][index].item() for name in ("seen", "elapsed", "length", "timed", "stream")
        )
        if not length:
            return ""
        if not timed:
            text = f"has {seen:,} of the {count(length, 'row')} that its baseline needs"
        elif not elapsed and seen >= FROZEN_ROWS:
            text = f"has {count(seen, 'row')} of one time: its clock stands still, so its baseline cannot end"
        elif elapsed < length:
            needed = describe_span(Span(length, timed))
            text = f"has {duration(elapsed / 1e9)} of the {needed} that its baseline needs"
        else:
            text = f"has only {count(seen, 'row')} in {duration(elapsed / 1e9)}, and needs over {LEAST_ROWS}"
        failure = self.failures.get(stream)
        if failure == BASELINE_DAMAGED:
            return f"is not watched: {failure}"
        return f"could not learn a baseline ({failure}){RETRYING}{text}" if failure else text


class Learners:
    def __init__(self, settings: Settings, store: Store) -> None:
        # The first windows reach back into the baseline.
        self._tail = (settings.window or Span(4 * STRETCH), settings.step or Span(STRETCH))
        self.spool, self.youth, self.companions = Spool(store), Youth(), Companions()
        self._goals = SlotArrays(length=((), np.int64), timed=((), np.bool_), budget=((), np.int64))
        """A length of 0 marks a stream that collects no rows."""
        whole = ((), np.int64)
        self.state = SlotArrays(
            first_try=whole, first=whole, seen=whole, began=whole, elapsed=whole, dropped=whole, kept=whole
        )
        """`first` is the baseline's first row. Thinning has `dropped` so many, and last `kept` so many."""
        self.failures: dict[int, str] = {}
        """Why a stream's last attempt to learn failed."""
        self.thinnings: dict[int, Thinning] = {}

    def reserve(self, places: int) -> None:
        self._goals.reserve(places)
        self.state.reserve(places)
        self.youth.reserve(places)

    def learning(self, streams: Ints) -> Flags:
        """Which have no baseline yet."""
        return np.asarray(self.collecting(streams) & ~self.youth.growing(streams))

    def collecting(self, streams: Ints) -> Flags:
        return np.asarray(self._goals["length"][streams] > 0)

    def collect_on(self, stream: int, sole: bool) -> None:
        """A young stream collects rows up to its next look."""
        self._goals["length"][stream], self._goals["timed"][stream] = self.youth.next_look(stream), False
        self._goals["budget"][stream] = (SOLE_BUDGET if sole else KEYED_BUDGET) // _YOUNG_BUDGET_PART

    def age(self, stream: int) -> tuple[int, int]:
        """The rows and the time since its baseline began."""
        return int(self.state["seen"][stream]), int(self.state["elapsed"][stream])

    def rows_to_go(self, stream: int) -> int:
        """The fewest further rows after which a stream that collects them could learn."""
        left = int(self._goals["length"][stream] - self.state["seen"][stream])
        return 1 if self._goals["timed"][stream] else max(left, 1)

    def last_row(self, stream: int) -> int:
        """The number, from 1, of the latest row that it has collected."""
        return int(self.state["first"][stream] + self.state["seen"][stream])

    def begin(self, stream: int, row: int, size: Span, sole: bool) -> None:
        """The stream has had so many rows, and its next are the baseline."""
        self.state["first_try"][stream] = self.state["first"][stream] = row
        self._goals["length"][stream], self._goals["timed"][stream] = size.length, size.timed
        self._goals["budget"][stream] = SOLE_BUDGET if sole else KEYED_BUDGET

    def suspend(self, stream: int) -> None:
        """Its baseline is damaged. It learns from no row, since its machine may be faulty by now."""
        self.state["first"][stream], self.failures[stream] = 1 << 62, BASELINE_DAMAGED

    def end(self, streams: Ints) -> None:
        streams = streams[self.collecting(streams)]
        if len(unfinished := streams[self.state["seen"][streams] > 0]):
            self.spool.drop(unfinished)
        self._goals.clear(streams)
        self.youth.clear(streams)
        self.state.clear(streams)
        for stream in streams.tolist():
            self.failures.pop(stream, None)
            self.thinnings.pop(stream, None)

    def add(self, block: RowBlock, rows: Ints) -> tuple[Ints, Ints]:
        """Collect these rows of learning streams. Returns those left over, and the streams that are done."""
        state, streams = self.state, block.streams[rows]
        length, timed = self._goals["length"][streams], self._goals["timed"][streams]
        rank = block.number[rows] - state["first"][streams]
        elapsed = time_covered(block, rows, rank, length * timed, state)
        within = np.where(timed, (elapsed < length) | (rank < LEAST_ROWS), rank < length)
        taken = within & (rank >= 0)
        np.maximum.at(state["seen"], streams[taken], rank[taken] + 1)
        np.maximum.at(state["elapsed"], streams[taken], elapsed[taken])
        self.spool.backlog.add(block, rows[taken])
        self.companions.add(block.features, block.values)

        row_bytes = 8 * (len(block.features) + BOOKKEEPING_COLUMNS)
        ample = np.maximum(self._goals["budget"][streams] // row_bytes, state["kept"][streams])
        for stream in np.unique(streams[state["seen"][streams] - state["dropped"][streams] > 2 * ample]):
            self._thin(int(stream))
        return rows[~within], np.unique(streams[~within | (~timed & (rank == length - 1))])

    def sample(self, stream: int) -> ThinnedSample:
        """Hand over the stream's rows. Raises UserError if they are damaged."""
        stretch = _YOUNG_STRETCH if self.youth.next_look(stream) else STRETCH
        sample = ThinnedSample(
            int(self._goals["budget"][stream]), self._tail, self.thinnings.pop(stream, None), stretch
        )
        rows = self.spool.take(stream)
        if len(rows) != self.state["seen"][stream] - self.state["dropped"][stream]:
            raise UserError("some of the rows collected so far are missing")
        sample.add(rows)
        sample.seen = int(self.state["seen"][stream])
        return sample

    def fail(self, stream: int, why: str) -> None:
        """Try again with later rows. The pause doubles each time, so that a hopeless stream costs little."""
        first_try, first, seen = (int(self.state[name][stream]) for name in ("first_try", "first", "seen"))
        self.state.clear(stream)
        self.state["first_try"][stream], self.state["first"][stream] = first_try, 2 * first - first_try + seen
        self.failures[stream] = why

    def progress(self, streams: Ints) -> Progress:
        columns = {name: self.state[name][streams] for name in ("seen", "elapsed")}
        goals = self._goals.export(streams)
        goals["length"] *= self.learning(streams)
        return Progress(columns | goals | {"stream": streams}, dict(self.failures))

    def _thin(self, stream: int) -> None:
        """So that a long baseline does not fill the disk. What is left does not depend on when it is done."""
        # If rows are damaged, the stream finds them missing when it comes to learn.
        with suppress(UserError):
            self.put_back(stream, self.sample(stream))

    def put_back(self, stream: int, sample: ThinnedSample) -> None:
        block, self.thinnings[stream] = sample.thinned()
        self.spool.backlog.add(block, np.arange(len(block)))
        self.state["kept"][stream] = len(block)
        self.state["dropped"][stream] = self.state["seen"][stream] - len(block)
