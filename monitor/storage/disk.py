"""A state store in one folder. docs/architecture.md gives the layout."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from bsimon.monitor.errors import UserError
from bsimon.monitor.state.archive import replacing
from bsimon.monitor.storage import format1
from bsimon.monitor.storage.base import Checkpoint, StateStore, StoredLog, StoreHealth
from bsimon.monitor.storage.blobs import BlobStore
from bsimon.monitor.storage.checkpoints import Checkpoints
from bsimon.monitor.storage.entries import Delivered, Entry, Request, decode_entry, encode
from bsimon.monitor.storage.files import make_folder, name_of
from bsimon.monitor.storage.journal import Journal

_BLOBS = "vault"
_LOG_TITLE = b"bsimon notifications 2\n"
_DIGEST_BYTES = hashlib.sha256().digest_size


class DiskStore(StateStore):
    blobs: BlobStore

    def __init__(self, folder: Path, health: StoreHealth) -> None:
        super().__init__(health)
        self.blobs = BlobStore(folder / _BLOBS)
        self._folder, self._log_path = folder, folder / "notifications"
        self._journal, self._checkpoints = Journal(folder), Checkpoints(folder)
        self._checkpointed = 0
        """The number of the last entry in the latest checkpoint."""
        self._checkpointed_blobs: list[str] = []
        self._scanned = 0

    @property
    def last(self) -> int:
        return self._journal.last

    def open(self) -> Checkpoint | None:
        make_folder(self._folder / _BLOBS)
        for draft in self._folder.glob(".*.tmp"):
            draft.unlink()
        if (file := self._checkpoints.latest(self.health.report_damage)) is None:
            return None
        checkpoint = Checkpoint.from_pieces(file.pieces())
        self._checkpointed, self._checkpointed_blobs = file.number, checkpoint.head.blobs
        # A baseline is read only when it has to be refitted, which may be months from now.
        for blob in checkpoint.head.blobs:
            try:
                self.blobs.get(blob)
            except UserError as error:
                self.health.report_damage(f"{error}. Stop the daemon and restore it from a backup.")
        return checkpoint

    def load_log(self) -> StoredLog:
        data = None
        with suppress(FileNotFoundError):
            data = self._log_path.read_bytes()
            body, digest = data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
            if hashlib.sha256(body).digest() == digest:
                if not body.startswith(_LOG_TITLE):
                    raise UserError(f"{self._log_path} is of a newer format than this bsimon reads")
                return msgspec.msgpack.decode(body.removeprefix(_LOG_TITLE), type=StoredLog)
        file = self._checkpoints.latest(self.health.report_damage)
        number, head = (file.number, next(file.pieces())) if file else (0, None)
        sequence = Checkpoint.from_pieces(iter([head])).head.sequence if head else None
        if data is None and sequence is None:
            entries = map(decode_entry, Journal(self._folder).read(number, lambda _: None))
            taken = [entry.sequences for entry in entries if isinstance(entry, Delivered)]
            return format1.log_on_disk(self._folder, number, head, taken[-1] if taken else None)
        self.health.report_damage(
            f"{self._log_path} is missing or damaged: alerts that were queued are lost, "
            "and those that are firing are announced again"
        )
        return StoredLog(number, sequence or 0)

    def scan(self) -> Iterator[Entry]:
        for record in self._journal.read(self._checkpointed, self.health.report_damage):
            self.journal_bytes += len(record)
            self._scanned += 1
            yield decode_entry(record)

    def replay(self) -> Iterator[tuple[int, Entry]]:
        reader = Journal(self._folder)
        for record in islice(reader.read(self._checkpointed, lambda _: None), self._scanned):
            yield reader.last, decode_entry(record)

    def append(self, request: Request) -> int:
        record = encode(request)
        self._journal.write_ahead(record)
        self.journal_bytes += len(record)
        return self._journal.last

    def note(self, entry: Entry) -> None:
        self._journal.add(encode(entry))
        self._journal.write()

    def sync(self) -> None:
        self._journal.sync()

    def quarantine(self, request: Request, number: int) -> None:
        path = self._folder / name_of("abandoned", number)
        self.health.report_damage(
            f"the process ended each time it scored some input, which is skipped and kept as {path}"
        )
        path.write_bytes(encode(request))

    def begin_checkpoint(self) -> int | None:
        if self._journal.last == self._checkpointed:
            return None
        with suppress(OSError):  # A checkpoint frees the journal's space, so it is tried even on a full disk.
            self._journal.sync()
        self._journal.end_segment()
        self.journal_bytes = 0
        return self._journal.last

    def write_checkpoint(self, number: int, checkpoint: Checkpoint) -> Callable[[], None]:
        self._checkpoints.draft(number, checkpoint.pieces())
        return partial(self._commit, number, checkpoint.head.blobs)

    def save_log(self, stored: StoredLog) -> None:
        body = _LOG_TITLE + encode(stored)
        with replacing(self._log_path) as file:
            file.writelines((body, hashlib.sha256(body).digest()))

    def close(self) -> None:
        self._journal.end_segment()

    def _commit(self, number: int, blobs: list[str]) -> None:
        """Then deletes what neither this checkpoint nor the one before it needs."""
        previous = self._checkpoints.seal(number)
        needed = {*self._checkpointed_blobs, *blobs}
        self._checkpointed, self._checkpointed_blobs = number, blobs
        self._journal.discard(previous)
        self.blobs.collect(needed)
