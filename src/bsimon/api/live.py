"""`bsimon.Monitor`."""

import os

from bsimon.api.arguments import naming_arguments, parse_scoring
from bsimon.api.baseline import Baseline, Length, as_flag
from bsimon.api.replaying import NOW, check_fit, check_scoring
from bsimon.api.results import Results
from bsimon.api.tables import Table, to_frame
from bsimon.monitor.batch import Batch
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Output
from bsimon.monitor.reading import Decoder


class Monitor:
    """Watches rows as they come. The results do not depend on how the rows are cut into tables.

    It takes the arguments of `replay`, but for a span of time. Without a `baseline`, each stream learns from
    its first 2,000 rows.
    """

    def __init__(
        self, *, baseline: Length | Baseline | os.PathLike[str] | Table = None, **options: object
    ) -> None:
        with naming_arguments(), as_flag(baseline) as flag:
            self._config, _ = parse_scoring(options, flag, without=("--from", "--until"))
            self._engine = Engine(self._config, saves=False)
        self._decoder = Decoder(self._config.format, self._config.fields_to_read)
        self._has_rows = False

    def update(self, table: Table) -> Results:
        """Take the next rows, and give the windows that they closed and the alerts that they raised."""
        with naming_arguments():
            return Results.of([self._ingest(self._decoder.table(to_frame(table)))])

    def finish(self) -> Results:
        """End a recording: rows that wait for later ones are settled. Any further rows follow a break."""
        with naming_arguments():
            return Results.of([self._ingest(self._decoder.finish()), self._engine.end_recording(NOW)])

    def _ingest(self, batch: Batch) -> Output:
        if len(batch) and not self._has_rows:
            check_fit(batch, self._engine, self._config)
            self._has_rows = True
        output = self._engine.ingest(batch, NOW)
        check_scoring(output)
        return output
