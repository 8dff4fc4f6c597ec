"""Learning a baseline from files, and saving it."""

from collections.abc import Sequence
from pathlib import Path

from bsimon.api.period import Period
from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.cli.history.reading import recordings
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.fitting import fit
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.engine.shared import learn_shared
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.baseline_file import BASELINE_FILE


def learn(files: Sequence[str], config: ScoringConfig, period: Period, out: Path) -> None:
    with Console(files) as console:
        learned = learn_shared(period.select(recordings(files, config, console)), config)
        console.notes(learned.notes)
        try:  # Better to find out now than when the daemon starts.
            fitted = fit(learned.baseline)
        except ValueError as error:
            raise UserError(f"this baseline could not be used: {error}") from None
    BASELINE_FILE.save(learned.baseline, out)
    console.skipped(learned.rejections)
    streams = count(int(learned.baseline.baseline.streams[-1]) + 1, "stream")
    console.result(f"Saved {out}, from {streams}: a {fitted.describe()}.")
