"""From a checkpoint and the journal after it, back to where a monitor stood."""

import logging
from collections import Counter, deque

import msgspec

from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.daemon.entries import Entry, Mark, Order, Start, Taken, Tick
from bsimon.monitor.daemon.keeper import Keeper
from bsimon.monitor.daemon.memory import Memory
from bsimon.monitor.daemon.outbox import Backlog, Outbox
from bsimon.monitor.daemon.pipeline import Pipeline
from bsimon.monitor.daemon.settings import StoredSettings, stamps_of
from bsimon.monitor.errors import UserError

log = logging.getLogger(__name__)

MOST_RETRIES = 3


class Recovery:
    """Runs on the scoring thread. Entries are applied under the settings that held when they were made."""

    def __init__(self, config: MonitorConfig, blank: Pipeline, keeper: Keeper) -> None:
        """`blank` has the present settings, and no state."""
        self.outbox = Outbox(config.name, Backlog())
        self._config, self._keeper = config, keeper
        self._settings = blank.settings
        self._blanks = [blank]
        self._memory: Memory | None = None
        self._pipeline: Pipeline | None = None
        self._start: Start | None = None
        self._is_exact = True
        self._unfinished: deque[tuple[int, Order | Tick]] = deque()
        """By number. The first is an order, and the rest wait for it."""
        self._retries: Counter[int] = Counter()
        self._repeated = 0

    def run(self) -> tuple[Pipeline, Memory | None]:
        """A pipeline with the present settings, and what it has yet to load.

        Raises UserError if what was stored cannot be used.
        """
        try:
            self._read_checkpoint()
            for number, entry in self._keeper.entries():
                self._repeat(number, entry)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"what is stored in {self._keeper.folder} does not fit: {error}") from None
        while self._unfinished:
            self._retry()
        if self._start:
            log.info(
                "%s: restoring its state, with %d entries of the journal", self._config.name, self._repeated
            )
        self._rest_unless(self._settings)
        pipeline = self._pipeline or self._blank()
        pipeline.is_quiet = False
        return pipeline, self._memory

    def _read_checkpoint(self) -> None:
        if memory := self._keeper.latest():
            self._memory, self._start = memory, Start(memory.head.now, memory.head.settings)
            self.outbox = Outbox(self._config.name, memory.head.backlog)

    def _repeat(self, number: int, entry: Entry) -> None:
        self._repeated += 1
        if isinstance(entry, Mark):
            if entry.word in ("retried", "excused"):
                self._retries[entry.number] += 1 if entry.word == "retried" else -1
            else:
                self._finish(entry.number, abandon=entry.word == "abandoned")
        elif isinstance(entry, Start):
            self._rest_unless(entry.settings)
            self._start = entry
            if self._pipeline:
                self.outbox.add(self._pipeline.load(None, entry.now).alerts)
            self._awake()
        elif isinstance(entry, Taken):
            # Under other settings the same numbers are other alerts, which no listener has yet.
            if self._is_exact:
                self.outbox.mark(entry.sequences)
        elif isinstance(entry, Tick) and not self._unfinished:
            self._apply(entry)
        else:
            self._unfinished.append((number, entry))

    def _retry(self) -> None:
        """The process ended before the next order was done, and that may have been the cause."""
        number, order = self._unfinished[0]
        assert not isinstance(order, Tick)
        if self._retries[number] >= MOST_RETRIES:
            self._keeper.set_aside(order, number)
            self._finish(number, abandon=True)
            return
        self._awake()
        with self._keeper.retrying(number):
            self._finish(number)

    def _finish(self, last: int, abandon: bool = False) -> None:
        """The orders up to a number, since damage may have taken a mark, and the ticks that follow."""
        while self._unfinished:
            number, entry = self._unfinished[0]
            if isinstance(entry, Tick):
                self._apply(entry)
            elif number > last:
                return
            elif abandon and number == last:
                self._awake().abandon(entry)
            else:
                self._apply(entry)
            self._unfinished.popleft()

    def _apply(self, entry: Order | Tick) -> None:
        self.outbox.add(self._awake().apply(entry).alerts)

    def _awake(self) -> Pipeline:
        """Loading is put off until an entry needs it, which after a clean stop none does."""
        if self._pipeline is None:
            self._pipeline = self._build()
            self._pipeline.is_quiet = True
            if self._start:
                self.outbox.add(self._pipeline.load(self._memory, self._start.now).alerts)
            self._memory = None
        return self._pipeline

    def _rest_unless(self, settings: StoredSettings) -> None:
        if self._pipeline and self._pipeline.settings != settings:
            self._memory, self._pipeline = self._pipeline.save(), None

    def _build(self) -> Pipeline:
        if self._start and self._start.settings == self._settings:
            return self._blank()
        name, vault = self._config.name, self._keeper.vault
        try:
            if self._start:
                config = self._start.settings.config()
                self._is_exact &= stamps_of(config) == self._start.settings.stamps
                return Pipeline(name, config, self._start.settings, vault)
        except (ValueError, UserError):
            log.warning(
                "%s: its earlier settings no longer work, so the present ones score the journal", name
            )
        self._is_exact = False
        return self._blank()

    def _blank(self) -> Pipeline:
        if self._blanks:
            return self._blanks.pop()
        return Pipeline(self._config.name, self._config, self._settings, self._keeper.vault)
