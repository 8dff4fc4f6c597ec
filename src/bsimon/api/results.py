"""What the engine hands out, in the forms that Python users work with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, Self

import polars as pl
from polars import selectors

from bsimon.api.arguments import in_arguments
from bsimon.monitor.engine.output import NO_TIME, Output, WindowScores


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    windows: pl.DataFrame
    """A row for each window that closed, with the columns of `--windows`."""
    alerts: list[dict[str, Any]]
    """The lines of `--alerts`."""
    notes: list[str]
    """What was inferred, left out or doubted."""
    rejected: dict[str, int]
    """How many rows were skipped, by reason."""

    @classmethod
    def of(cls, outputs: Sequence[Output], **more: Any) -> Self:
        parts = (output.windows for output in outputs if len(output.windows))
        # Polars takes as long over a small frame as over a large one.
        closed = [
            replace(WindowScores.join(list(run)), keys=keys)
            for keys, run in groupby(parts, attrgetter("keys"))
        ]
        rejected: Counter[str] = Counter()
        for output in outputs:
            for rejection in output.rejections:
                rejected[rejection.reason] += rejection.count
        return cls(
            pl.concat(map(windows_frame, closed)) if closed else _NO_WINDOWS.clone(),
            [alert.to_dict() for output in outputs for alert in output.alerts],
            list(dict.fromkeys(in_arguments(note) for output in outputs for note in output.notes)),
            dict(rejected),
            **more,
        )

    def __repr__(self) -> str:
        counts = {"windows": len(self.windows), "alerts": len(self.alerts), "notes": len(self.notes)}
        sizes = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        return f"<{type(self).__name__} {sizes}, rejected rows: {sum(self.rejected.values()):,}>"


def windows_frame(windows: WindowScores, keys: pl.Series | None = None) -> pl.DataFrame:
    """What is undefined is null. `keys` stand in for the windows' own."""
    names = pl.Series(windows.keys, dtype=pl.String) if keys is None else keys
    return pl.DataFrame(windows.columns()).with_columns(
        selectors.float().fill_nan(None),
        stream=names.gather(windows.stream),
        time=pl.when(pl.col("time") != NO_TIME).then("time").cast(pl.Datetime("ns", "UTC")),
    )


_NO_WINDOWS = windows_frame(WindowScores.empty())
