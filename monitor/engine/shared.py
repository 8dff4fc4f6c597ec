"""A baseline that all streams share: learned from tables of healthy rows, or stored by `bsimon learn`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch, Rejection, merge_rejections
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.fitting import adapt
from bsimon.monitor.engine.healthy_table import read_healthy
from bsimon.monitor.engine.intake import Intake, Taken
from bsimon.monitor.engine.labels import StateLabels
from bsimon.monitor.engine.learning import SOLE_BUDGET, learn, time_covered
from bsimon.monitor.engine.running import Stops, absent_column
from bsimon.monitor.engine.sample import ThinnedSample
from bsimon.monitor.engine.sentences import count, describe_findings
from bsimon.monitor.engine.settings import needs_times, settings_of
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.engine.timescales import describe_timescales
from bsimon.monitor.engine.volumes import read_volumes
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.baseline_file import BASELINE_FILE, NamedBaseline, read_baseline

NO_TIMES = (
    "a duration needs a time column, and none was found; name one with --time (fields.time), or give rows"
)


@dataclass(frozen=True)
class Learned:
    baseline: NamedBaseline
    notes: tuple[str, ...]
    rejections: tuple[Rejection, ...] = ()


def learn_shared(
    recordings: Iterable[Iterable[Batch]], config: ScoringConfig, is_vetted: bool = False
) -> Learned:
    """Learn from all rows, or from the first `baseline.size` of each stream.

    With `is_vetted`, as for a table that was given as healthy, the rows may lack the column of `running`.
    """
    settings, size = settings_of(config), config.baseline.size
    volumes = read_volumes(config.regimes.volumes)
    timed = needs_times(settings, size)
    streams, labels = StreamTable(config.limits.streams), StateLabels()
    intake = Intake(streams, labels, Stops(config, labels), settings.window, settings.step, timed)
    sample, spans = ThinnedSample(SOLE_BUDGET), SlotArrays(began=((), np.int64), elapsed=((), np.int64))
    notes: list[str] = []
    rejections: list[Rejection] = []

    def collect(taken: Taken) -> None:
        rejections[:] = merge_rejections([*rejections, *taken.rejections])
        intake.stops.note_scored()
        notes.extend(note for note, _ in taken.clock_notes)
        spans.reserve(intake.streams.places)
        if taken.block is not None and len(block := _leading(taken.block, size, spans)):
            sample.add(block)

    for recording in recordings:
        for batch in recording:
            if (
                len(batch)
                and batch.times is None
                and any(span and span.timed for span in (settings.window, size))
            ):
                raise UserError(NO_TIMES)
            if not len(streams) and (absent := absent_column(config, batch)):
                if not is_vetted:
                    raise UserError(absent)
                notes.append(f"{absent}; its rows are taken to be running")
            notes += batch.notes
            rejections += batch.rejections
            admission = intake.admit(batch)
            intake.forget(np.array(list(admission.evicted), np.int64))
            collect(intake.take(batch, admission))
        collect(intake.end())
    if stopped := int(intake.stops.rows(streams.live).sum()):
        notes.append(f"left out {count(stopped, 'row')} in which {config.running} does not hold")
    try:
        if stopped and not sample.seen:
            raise ValueError(f"{config.running} holds in none of its rows")
        if not sample.seen:
            raise ValueError("it has no rows" + "".join(f"; {r.example}" for r in rejections[:1]))
        baseline, findings = learn(sample, intake.labels, config.fields, settings)
    except ValueError as error:
        raise UserError(f"no baseline can be learned: {error}") from None
    return Learned(
        replace(baseline, volumes=volumes), tuple(dict.fromkeys(notes + findings)), tuple(rejections)
    )


def _leading(block: RowBlock, size: Span | None, spans: SlotArrays) -> RowBlock:
    if size is None:
        return block
    if not size.timed:
        return block[block.number < size.length]
    rows, lengths = np.arange(len(block)), np.full(len(block), size.length)
    covered = time_covered(block, rows, block.number, lengths, spans)
    np.maximum.at(spans["elapsed"], block.streams, covered)
    return block[covered < size.length]


def open_shared(path: Path, config: ScoringConfig) -> Learned:
    """The baseline in a file of either kind, under the config's settings."""
    if BASELINE_FILE.recognises(path):
        return _adapt(read_baseline(path.read_bytes(), str(path)), config, path)
    try:
        learned = learn_shared(
            [read_healthy(path, config.format, config.fields_to_read)], config, is_vetted=True
        )
    except UserError as error:
        raise UserError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    skipped = [f"skipped {count(r.count, 'row')} ({r.reason}): {r.example}" for r in learned.rejections]
    return Learned(learned.baseline, tuple(f"{path.name}: {note}" for note in (*learned.notes, *skipped)))


def _adapt(stored: NamedBaseline, config: ScoringConfig, path: Path) -> Learned:
    fields = config.fields
    if fields.state and not stored.states:
        raise UserError(f"{path} was learned without state labels, so {fields.state} cannot be used with it")
    volumes = read_volumes(config.regimes.volumes) or stored.volumes
    try:
        named = adapt(stored, settings_of(config, stored.settings), fields, volumes)
    except ValueError as error:
        raise UserError(f"{path}: no baseline can be learned with these settings: {error}") from None
    findings = describe_findings(named.baseline.findings, named.features)
    return Learned(named, (*findings, *describe_timescales(named.baseline, named.settings.lag)))
