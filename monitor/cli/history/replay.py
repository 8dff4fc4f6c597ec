"""Replaying files, to the console and to the outputs that the flags name."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bsimon.api.period import Period
from bsimon.api.replaying import Replayer
from bsimon.monitor.cli.history.console import Console, printable
from bsimon.monitor.cli.history.outputs import WindowsTable, open_output, write_alerts
from bsimon.monitor.cli.history.paths import is_standard_output
from bsimon.monitor.cli.history.reading import recordings
from bsimon.monitor.cli.history.summary import Summary
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.page.report import HtmlReport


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
        views = HtmlReport(
            [printable(Path(name).name) if name != "-" else "standard input" for name in files]
            or ["Prometheus"]
        )
        replayer = Replayer(
            recordings(files, config, period, console), config, period, fit_baseline, bool(report)
        )
        for output in replayer.outputs():
            summary.add(output)
            if table:
                table.write(output.windows)
            if alert_file:
                write_alerts(alert_file, output.alerts)
            if report_file:
                views.add(output)
        end = replayer.end()
        if report_file:
            report_file.write(views.render(replayer.engine, end, replayer.zone()))
    summary.finish(end, time.perf_counter() - began)
