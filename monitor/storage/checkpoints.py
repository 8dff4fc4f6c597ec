"""The latest two checkpoints of a monitor. docs/architecture.md gives the layout.

A fleet's state is large, so a checkpoint is written and read in pieces, and never held whole.
"""

import hashlib
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.files import PRIVATE_FILE, name_of, numbered, sync_folder

FORMAT = 2
_TITLE = re.compile(rb"bsimon checkpoint ([0-9]{1,9})\n")
_NUMBER = struct.Struct("<Q")
_DIGEST_BYTES = hashlib.sha256().digest_size
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class CheckpointFile:
    """A file whose checksum has been found right."""

    path: Path
    number: int
    """Of the last journal record that it includes."""
    extent: range

    def pieces(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.extent.start)
            while file.tell() < self.extent.stop:
                (length,) = _NUMBER.unpack(file.read(_NUMBER.size))
                yield file.read(min(length, max(0, self.extent.stop - file.tell())))


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft = folder / "checkpoint.draft"

    def latest(self, on_damage: Callable[[str], None]) -> CheckpointFile | None:
        """The newest sound one, or None if there is none. Damaged ones are then renamed, and kept.

        Raises UserError, and touches nothing, if going on would lose what the damaged ones held.
        """
        found, damaged = None, []
        for _, path in reversed(numbered(self._folder, "checkpoint")):
            if found := _verified(path):
                break
            damaged.append(path)
        journal_begins = min((first for first, _ in numbered(self._folder, "journal")), default=None)
        if not found and journal_begins != 1 and (damaged or journal_begins):
            what = f"{damaged[0]} is damaged" if damaged else "its checkpoints are missing"
            raise UserError(
                f"{what}, and there is nothing earlier to recover from. "
                f"Restore {self._folder} from a backup, or move it away to learn anew."
            )
        for path in damaged:
            kept = path.rename(path.with_suffix(".damaged"))
            on_damage(f"a checkpoint is damaged or cut short, and is kept as {kept}; using what came before")
        return found

    def draft(self, number: int, pieces: Iterable[bytes]) -> None:
        """Write it without checksum or sync. Scoring waits for this, but not for `seal`."""
        with self._open_draft(os.O_CREAT | os.O_TRUNC) as file:
            file.write(b"bsimon checkpoint %d\n" % FORMAT + _NUMBER.pack(number))
            for piece in pieces:
                file.writelines((_NUMBER.pack(len(piece)), piece))

    def seal(self, number: int) -> int:
        """Make the draft the latest. Returns the number of the one before it, which is kept too, or 0."""
        with self._open_draft() as file:
            file.write(_digest(file, os.fstat(file.fileno()).st_size))
            file.flush()
            os.fsync(file.fileno())
        self._draft.replace(self._folder / name_of("checkpoint", number))
        sync_folder(self._folder)
        stored = numbered(self._folder, "checkpoint")
        for _, old in stored[:-2]:
            old.unlink()
        return stored[-2][0] if len(stored) > 1 else 0

    @contextmanager
    def _open_draft(self, flags: int = 0) -> Iterator[BinaryIO]:
        try:
            with os.fdopen(os.open(self._draft, os.O_RDWR | flags, PRIVATE_FILE), "r+b") as file:
                yield file
        except Exception:
            self._draft.unlink(missing_ok=True)  # On a full disk, the journal needs the room.
            raise


def _digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, length, _BLOCK_BYTES):
        digest.update(file.read(min(_BLOCK_BYTES, length - start)))
    return digest.digest()


def _verified(path: Path) -> CheckpointFile | None:
    """None if it is damaged."""
    length = path.stat().st_size - _DIGEST_BYTES
    with path.open("rb") as file:
        if _digest(file, length) != file.read():
            return None
        file.seek(0)
        title = _TITLE.fullmatch(file.readline(100))
        if title and int(title[1]) > FORMAT:
            raise UserError(f"{path} is of format {int(title[1])}, and this bsimon reads up to {FORMAT}")
        (number,) = _NUMBER.unpack(file.read(_NUMBER.size).ljust(_NUMBER.size))
        return CheckpointFile(path, number, range(file.tell(), length)) if title else None
