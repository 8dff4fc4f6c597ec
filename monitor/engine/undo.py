"""What it takes to undo a stream's last accept or relearn. The bulk of it is in the blob store."""

from collections.abc import Iterable
from dataclasses import dataclass

from bsimon.core.arrays import Arrays
from bsimon.monitor.engine.baselines import Origin
from bsimon.monitor.engine.incidents import Action
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.store import Store
from bsimon.monitor.state.archive import Archive


@dataclass(frozen=True)
class Before:
    """A stream as it was."""

    mark: str
    """The fingerprint of the models that its `evidence` fits."""
    evidence: Arrays
    states: tuple[str, ...]
    alerts: tuple[Alert, ...]
    """The drift and the change that stood."""


BEFORE_FILE = Archive("undo", 1, Before)


@dataclass(frozen=True)
class UndoPoint:
    STORED_AS = "Undo"

    action: Action
    blob: str
    """Of its `Before`."""
    origin: Origin | None
    """The baseline of its own that a relearn of all features has replaced."""

    @property
    def replaced_baseline(self) -> bool:
        return self.action.kind == "relearn" and self.action.feature is None

    @property
    def blobs(self) -> list[str]:
        return [self.blob, self.origin.blob] if self.origin else [self.blob]


class Undos:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_stream: dict[int, UndoPoint] = {}

    def keep(self, stream: int, undo: UndoPoint) -> None:
        """It becomes a user of the blobs."""
        for blob in undo.blobs:
            self._store.use(blob)
        self.drop([stream])
        self.by_stream[stream] = undo

    def drop(self, streams: Iterable[int]) -> None:
        for stream in streams if self.by_stream else ():
            for blob in undo.blobs if (undo := self.by_stream.pop(stream, None)) else ():
                self._store.release(blob)
