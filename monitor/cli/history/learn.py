"""Learning a baseline from files, and saving it."""

from collections.abc import Sequence
from pathlib import Path

from bsimon.api.baseline import learn_from
from bsimon.api.period import Period
from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.cli.history.reading import recordings
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.state.baseline_file import BASELINE_FILE


def learn(files: Sequence[str], config: ScoringConfig, period: Period, out: Path) -> None:
    with Console(files) as console:
        learned, fitted = learn_from(recordings(files, config, period, console), config, period)
        console.notes((*learned.notes, *fitted.notes))
    BASELINE_FILE.save(learned.baseline, out)
    console.skipped(learned.rejections)
    streams = count(int(learned.baseline.baseline.streams[-1]) + 1, "stream")
    console.result(f"Saved {out}, from {streams}: a {fitted.describe()}.")
