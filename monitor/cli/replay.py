"""`bsimon replay`."""

from typing import Any

import click

from bsimon.monitor.cli.help import ReadingCommand
from bsimon.monitor.cli.history.paths import check_paths
from bsimon.monitor.options.scoring import check_input, scoring_config, scoring_options


@click.command("replay", cls=ReadingCommand)
@click.argument("files", metavar="[FILE...]", nargs=-1)
@click.option(
    "--baseline",
    metavar="N|DURATION|FILE",
    help="The first rows or span of each stream, a table of healthy rows, or the output of `learn`. "
    "Default: the first 2000 rows, or a third of a shorter stream.",
)
@click.option("--windows", metavar="OUT.csv", help="Write each window's scores; - is standard output.")
@click.option("--alerts", metavar="OUT.jsonl", help="Write each change of state; - is standard output.")
@click.option("--report", metavar="OUT.html", help="Write charts and alerts as one self-contained page.")
@scoring_options
def command(
    files: tuple[str, ...],
    baseline: str | None,
    windows: str | None,
    alerts: str | None,
    report: str | None,
    **options: Any,
) -> None:
    """Score the history in FILE, as the daemon would have, and print the alerts with their causes.

    Several files are one continuing input, in the order given. - is standard input.
    Without FILE, the history comes from the prometheus source of --config, starting at --from.
    """
    config = scoring_config(options, baseline)
    check_input(files, config, options)
    settings_files = [options["config"], config.baseline.file, config.regimes.volumes]
    check_paths(files, settings_files, {"--windows": windows, "--alerts": alerts, "--report": report})

    from bsimon.api.period import Period
    from bsimon.monitor.cli.history.replay import replay

    period = Period.parse(options["from"], options["until"], config.fields)
    fit_baseline = baseline is None and options["config"] is None
    replay(files, config, period, windows, alerts, report, fit_baseline)
