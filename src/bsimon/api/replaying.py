"""Running the engine over history, for the command line and for Python alike."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import compress, groupby, pairwise
from operator import itemgetter

import numpy as np

from bsimon.api.period import Period, Recordings
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch, Rejection, merge_rejections
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine import precompiling
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.learning import DEFAULT_ROWS, LEAST_ROWS, RETRYING
from bsimon.monitor.engine.output import Output, Snapshot
from bsimon.monitor.engine.running import absent_column
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.engine.shared import NO_TIMES
from bsimon.monitor.engine.watch import SCORING_STOPPED
from bsimon.monitor.errors import UserError
from bsimon.monitor.inference.hints import names_equipment

NOW = 0.0
"""History has no wall clock, so nothing goes stale."""
_SHORTEST_SEASON = 7 * 86_400
LOOK_AHEAD_BYTES = 256 << 20
_HEAP_BYTES = 40 << 20
"""What a batch needs on its way through the engine."""

Items = Iterator[Batch | None]
"""Batches, with None at the end of each file."""


class Replayer:
    def __init__(
        self, recordings: Recordings, config: ScoringConfig, period: Period, fit_baseline: bool, details: bool
    ) -> None:
        """With `fit_baseline`, a short stream learns from its first third. A report needs `details`."""
        precompiling.expect_input()
        # glibc keeps twice the largest block that was freed. Or each batch would get fresh pages, slowly.
        np.empty(_HEAP_BYTES // 2, np.uint8)
        self._config, self._items = config, _end_to_end(period.select(recordings))
        sizes: dict[str, Span] = {}
        if fit_baseline:
            sizes, self._items = _shorter_baselines(self._items)
        self._choice = (_describe_choice(sizes),) if fit_baseline else ()
        self.engine = Engine(config, sizes=sizes, details=details, saves=False)
        self._offsets: dict[int, int] = {}

    def outputs(self) -> Iterator[Output]:
        """Raises UserError, after the notes that explain it, if the input gives no window."""
        yield Output(notes=self._choice)
        starts_file, windows = True, 0
        rejections: list[Rejection] = []
        for batch in self._items:
            if batch and starts_file:
                yield Output(notes=(*batch.notes, *_hints(batch)))
                check_fit(batch, self.engine, self._config)
            self._offsets.update(() if batch is None else batch.offsets)
            starts_file = batch is None or (starts_file and not batch)
            output = self.engine.end_recording(NOW) if batch is None else self.engine.ingest(batch, NOW)
            yield output
            check_scoring(output)
            windows += len(output.windows)
            rejections = merge_rejections([*rejections, *output.rejections])
        if not windows:
            skipped = (f"; skipped {count(r.count, 'row')}, the first: {r.example}" for r in rejections)
            raise UserError(_why_nothing_was_scored(self.end()) + "".join(skipped))

    def zone(self) -> str | list[tuple[float, int]] | None:
        """Of the input so far, as a report takes it. Machines in different zones have none in common."""
        runs = groupby(sorted(self._offsets.items()), itemgetter(1))
        changes = [(next(run)[0] / 1e9, offset) for offset, run in runs]
        is_one = all(later - earlier > _SHORTEST_SEASON for (earlier, _), (later, _) in pairwise(changes[1:]))
        return self._config.fields.timezone or (changes if changes and is_one else None)

    def end(self) -> Snapshot:
        return self.engine.snapshot(NOW)


def check_fit(batch: Batch, engine: Engine, config: ScoringConfig) -> None:
    """What the daemon would put up with is, in a file or a table, a mistake to point out."""
    problem = NO_TIMES if engine.needs_times and batch.times is None else engine.misfit(batch)
    if problem := problem or absent_column(config, batch):
        raise UserError(problem)


def check_scoring(output: Output) -> None:
    for rejection in output.rejections:
        if rejection.reason == SCORING_STOPPED:
            raise UserError(rejection.example)


def why_unscored(end: Snapshot) -> str:
    """The story of the unscored stream that came closest."""
    running = end.rows - end.stopped_rows
    stream = int(np.argmax(np.where(end.scored, -1, running)))
    name = f"Stream {end.keys[stream]}" if end.keys[stream] else "The stream"
    if end.learning[stream]:
        # That later rows would be tried is of no use once the input has ended.
        failure, retrying, _ = end.waiting[stream].rpartition(RETRYING)
        return f"{name} {failure}" if retrying else f"{name} {end.waiting[stream]} (see --baseline)"
    rows = count(int(running[stream]), "running row" if end.running else "row")
    return f"{name} has {rows}, which end before its first step does; try a shorter --step or --baseline"


def _why_nothing_was_scored(end: Snapshot) -> str:
    if not end.accepted:
        return "the input has no rows to score"
    if end.stopped_rows.sum() == end.accepted:
        return f"{end.running} holds in none of the input's rows, so none was scored"
    return f"the input ended before any window was scored. {why_unscored(end)}"


def _hints(batch: Batch) -> list[str]:
    unread = compress(batch.features, np.isnan(batch.values[0]))
    machine = next(filter(names_equipment, unread), None)
    if machine is None or batch.keys is not None:
        return []
    return [f"all rows are taken as one machine's; if {machine!r} tells several apart, use --key"]


def _describe_choice(sizes: dict[str, Span]) -> str:
    if list(sizes) == [""]:
        chosen = f"the first {sizes[''].length:,} rows"
    else:
        chosen = f"the first {DEFAULT_ROWS:,} rows of each stream"
        if sizes:
            chosen += f" (the first third of {count(len(sizes), 'shorter stream')})"
    return f"taking {chosen} as the healthy baseline; --baseline chooses another"


def _end_to_end(files: Iterator[Iterator[Batch]]) -> Items:
    for batches in files:
        yield from batches
        yield None


def _shorter_baselines(items: Items) -> tuple[dict[str, Span], Items]:
    """A third of each stream that is too short for the default baseline, and the items from the start.

    Only the end of the input shows that a stream is short. If that is too far off, none counts as short.
    """
    held: deque[Batch | None] = deque()
    rows: Counter[str] = Counter()
    size, keyed = 0, False
    for batch in items:
        held.append(batch)
        if batch is None:
            continue
        if batch.keys is None:
            rows[""] += len(batch)
        else:
            counts = np.bincount(batch.keys.codes + 1, minlength=len(batch.keys.names) + 1)
            rows.update(dict(zip(("", *batch.keys.names), counts.tolist(), strict=False)))
            keyed = True
        size += batch.values.nbytes + 24 * len(batch)
        if size > LOOK_AHEAD_BYTES or (not keyed and rows[""] >= 3 * DEFAULT_ROWS):
            rows.clear()
            break

    def from_the_start() -> Items:
        while held:
            yield held.popleft()
        yield from items

    short = {key: Span(max(n // 3, LEAST_ROWS)) for key, n in rows.items() if 0 < n < 3 * DEFAULT_ROWS}
    return short, from_the_start()
