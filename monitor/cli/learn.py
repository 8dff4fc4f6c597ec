"""`bsimon learn`."""

from pathlib import Path
from typing import Any

import click

from bsimon.monitor.cli.help import ReadingCommand
from bsimon.monitor.cli.history.paths import check_paths, is_standard_output
from bsimon.monitor.errors import UserError
from bsimon.monitor.options.scoring import check_input, scoring_config, scoring_options


@click.command("learn", cls=ReadingCommand)
@click.argument("files", metavar="[FILE...]", nargs=-1)
@click.option("--out", metavar="FILE", required=True, help="Where to save the baseline.")
@click.option(
    "--baseline", metavar="N|DURATION", help="Use only the start of each stream. Default: all rows."
)
@scoring_options
def command(files: tuple[str, ...], out: str, baseline: str | None, **options: Any) -> None:
    """Learn normal behaviour from the healthy rows in FILE, and save it for run and replay to share.

    Without FILE, they come from the prometheus source of --config, starting at --from.
    """
    config = scoring_config(options, baseline)
    check_input(files, config, options)
    if is_standard_output(out):
        raise UserError("--out must name a file")
    check_paths(files, [options["config"], config.regimes.volumes], {"--out": out})

    from bsimon.api.baseline import for_learning
    from bsimon.api.period import Period
    from bsimon.monitor.cli.history.learn import learn

    config = for_learning(config, is_size_given=baseline is not None)
    learn(files, config, Period.parse(options["from"], options["until"], config.fields), Path(out))
