"""Running the engine over files."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bsimon.api.period import Period
from bsimon.core.span import Span
from bsimon.monitor.batch import Batch
from bsimon.monitor.cli.history.console import Console, printable
from bsimon.monitor.cli.history.outputs import WindowsTable, open_output, write_alerts
from bsimon.monitor.cli.history.paths import is_standard_output
from bsimon.monitor.cli.history.reading import end_to_end, recordings, shorter_baselines
from bsimon.monitor.cli.history.summary import Summary
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.learning import DEFAULT_ROWS
from bsimon.monitor.engine.running import absent_column
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.engine.shared import NO_TIMES
from bsimon.monitor.engine.watch import SCORING_STOPPED
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.page.report import Report

_NOW = 0.0
"""History has no wall clock, so nothing goes stale."""


def replay(
    files: Sequence[str],
    config: ScoringConfig,
    period: Period,
    windows: str | None,
    alerts: str | None,
    report: str | None,
    fit_baseline: bool,
) -> None:
    """With `fit_baseline`, a short stream learns from its first third."""
    began = time.perf_counter()
    console = Console(files, owns_output=not any(map(is_standard_output, (windows, alerts, report))))
    summary = Summary(console)
    with ExitStack() as stack:
        stack.enter_context(console)
        table = WindowsTable(stack.enter_context(open_output(windows))) if windows else None
        alert_file = stack.enter_context(open_output(alerts)) if alerts else None
        report_file = stack.enter_context(open_output(report)) if report else None
        views = Report([printable(Path(name).name) if name != "-" else "standard input" for name in files])
        items = end_to_end(period.select(recordings(files, config, console)))
        sizes: dict[str, Span] = {}
        if fit_baseline:
            sizes, items = shorter_baselines(items)
            console.notes([_describe_choice(sizes)])

        engine = Engine(config, sizes=sizes, details=bool(report), saves=False)
        starts_file = True
        for batch in items:
            if batch and starts_file:
                _check_fit(batch, engine, config, console)
            starts_file = batch is None or (starts_file and not batch)
            output = engine.end_recording(_NOW) if batch is None else engine.ingest(batch, _NOW)
            summary.add(output)
            if table:
                table.write(output.windows)
            if alert_file:
                write_alerts(alert_file, output.alerts)
            if report_file:
                views.add(output)
            for rejection in output.rejections:
                if rejection.reason == SCORING_STOPPED:
                    raise UserError(rejection.example)

        end = engine.snapshot(_NOW)
        if not summary.windows:
            raise UserError(summary.why_nothing_was_scored(end))
        if report_file:
            report_file.write(views.render(engine, end))
    summary.finish(end, time.perf_counter() - began)


def _check_fit(batch: Batch, engine: Engine, config: ScoringConfig, console: Console) -> None:
    """What the daemon would put up with is, in a file, a mistake to point out."""
    problem = NO_TIMES if engine.needs_times and batch.times is None else engine.misfit(batch)
    if problem := problem or absent_column(config, batch):
        console.notes(batch.notes)
        raise UserError(problem)
    machine = next((name for name in batch.features if names.is_called(name, names.MACHINES)), None)
    if machine and batch.keys is None:
        console.notes([f"all rows are taken as one machine's; if {machine!r} tells several apart, use --key"])


def _describe_choice(sizes: dict[str, Span]) -> str:
    if list(sizes) == [""]:
        chosen = f"the first {sizes[''].length:,} rows"
    else:
        chosen = f"the first {DEFAULT_ROWS:,} rows of each stream"
        if sizes:
            chosen += f" (the first third of {count(len(sizes), 'shorter stream')})"
    return f"taking {chosen} as the healthy baseline; --baseline chooses another"
