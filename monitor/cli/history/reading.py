"""Reading the files of a command line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bsimon.api.period import Period
from bsimon.monitor.batch import Batch
from bsimon.monitor.cli.history.console import Console
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.sentences import listing
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.reading import read_file


def recordings(
    files: Sequence[str], config: ScoringConfig, period: Period, console: Console
) -> Iterator[Iterator[Batch]]:
    """Without files, the history that the monitor's source holds."""
    if not files:
        from bsimon.monitor.cli.backtest import read_history

        yield read_history(config, period)
    known: dict[str, None] = {}
    for name in files:
        batches = read_file(name, config.format, config.fields_to_read, console.advance)
        yield _continuing(batches, name, known)


def _continuing(batches: Iterator[Batch], file: str, known: dict[str, None]) -> Iterator[Batch]:
    """With the features spelled as in earlier files. `known` holds those names, and gains this file's."""
    earlier = tuple(known)
    given: tuple[str, ...] = ()
    spelled = given
    for batch in batches:
        if batch.features != given:
            given = batch.features
            spelled = names.respelled(given, earlier)
            if earlier and given and batch.keys is None and known.keys().isdisjoint(spelled):
                raise UserError(
                    f"{file} has the features {listing(given)}, and the input before it {listing(earlier)}"
                )
            known.update(dict.fromkeys(spelled))
        yield batch if spelled == given else replace(batch, features=spelled)
