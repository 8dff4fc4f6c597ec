"""What `replay` and `learn` show while they work."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bsimon.monitor.batch import Rejection
from bsimon.monitor.engine.sentences import count

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: str) -> str:
    """Names come from the input, and must not be able to steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Console:
    """Notes go to standard error, with a progress bar on a terminal. Results go to standard output."""

    def __init__(self, files: Sequence[str], owns_output: bool = True) -> None:
        """Unless it `owns_output`, results go to standard error too."""
        self._results = sys.stdout if owns_output else sys.stderr
        self._said: set[str] = set()
        self._sizes = [Path(name).stat().st_size if Path(name).is_file() else 0 for name in files]
        # A bar would tear the lines of a table that goes to the same terminal.
        self._bar = (
            _progress_bar() if sys.stderr.isatty() and (owns_output or not sys.stdout.isatty()) else None
        )

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.add_task("", total=sum(self._sizes) if self._sizes and all(self._sizes) else None)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def advance(self, size: int) -> None:
        """So many more bytes have been read."""
        if bar := self._bar:
            bar.advance(bar.task_ids[0], size)

    def notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                self._write(f"note: {note}", to_error=True)

    def skipped(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            rows = count(rejection.count, "row")
            self.result(f"Skipped {rows} ({rejection.reason}), the first: {rejection.example}")

    def result(self, line: str) -> None:
        self._write(line, to_error=False)

    def _write(self, line: str, to_error: bool) -> None:
        stream = sys.stderr if to_error else self._results
        if self._bar and stream.isatty():
            self._bar.console.out(printable(line), highlight=False)
        else:
            print(printable(line), file=stream, flush=True)


def _progress_bar() -> "Progress":
    from rich import console, progress

    return progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
