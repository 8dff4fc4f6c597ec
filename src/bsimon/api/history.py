"""`bsimon.replay`."""

import html
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bsimon.api.arguments import naming_arguments, parse_scoring
from bsimon.api.baseline import Baseline, Length, as_flag
from bsimon.api.period import Period
from bsimon.api.replaying import Replayer
from bsimon.api.results import Results
from bsimon.api.tables import Table, read_rows
from bsimon.monitor.page.report import HtmlReport
from bsimon.monitor.state.archive import replacing


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Results):
    """All that a history brought about. In a notebook it shows as its report."""

    _render: Callable[[], bytes]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the charts and alerts as one self-contained page."""
        with replacing(Path(path)) as file:
            file.write(self._render())

    def _repr_html_(self) -> str:
        page = html.escape(self._render().decode())
        style = "width: 100%; height: 900px; border: 0"
        return (
            f'<iframe title="bsimon report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        )


def replay(
    table: Table, *, baseline: Length | Baseline | os.PathLike[str] | Table = None, **options: object
) -> Replay:
    """Score the history in a table or a file, as the daemon would have.

    `baseline` is the first rows or span of each stream, a `Baseline`, a table of healthy rows, or a file of
    either. The options are the flags of `bsimon replay`, such as `key="pump"` or `window="10m"`.
    """
    with naming_arguments():
        with as_flag(baseline) as flag:
            config, flags = parse_scoring(options, flag)
            period = Period.parse(flags["from"], flags["until"], config.fields)
            fit_baseline = baseline is None and flags["config"] is None
            replayer = Replayer([read_rows(table, config)], config, period, fit_baseline, details=True)
        outputs = list(replayer.outputs())
    name = Path(table).name if isinstance(table, str | os.PathLike) else "table"
    report = HtmlReport([name])
    for output in outputs:
        report.add(output)
    return Replay.of(outputs, _render=lambda: report.render(replayer.engine, replayer.end(), replayer.zone()))
