"""The latest two checkpoints of a monitor. docs/state.md gives the layout."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from monitor.errors import UserError
from monitor.state.archive import replacing
from monitor.state.directory import PRIVATE_FILE, name_of, numbered

FORMAT = 1
_DIGEST_BYTES = hashlib.sha256().digest_size
_TITLE = re.compile(rb"bsimon checkpoint ([0-9]{1,9})\n")
_PLACE = re.compile(rb"([0-9]{1,20}) ([0-9]{1,20})\n")

Buffer = bytes | memoryview


@dataclass(frozen=True)
class Checkpoint:
    number: int
    """Of the last journal record that it includes."""
    head: Buffer
    body: Sequence[Buffer]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def latest(self, on_damage: Callable[[str], None]) -> Checkpoint | None:
        """The newest sound one, or None if there is none. Damaged ones are then renamed, and kept.

        Raises UserError, and touches nothing, if going on would lose what the damaged ones held.
        """
        for draft in self._folder.glob(".checkpoint-*.tmp"):
            draft.unlink()
        found, damaged = None, []
        for _, path in reversed(numbered(self._folder, "checkpoint")):
            if found := _read(path):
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

    def write(self, checkpoint: Checkpoint) -> int:
        """Whole or not at all. Returns the number of the one before it, which is kept too, or 0."""
        title = b"bsimon checkpoint %d\n%d %d\n" % (FORMAT, checkpoint.number, len(checkpoint.head))
        digest = hashlib.sha256()
        path = self._folder / name_of("checkpoint", checkpoint.number)
        with replacing(path) as file:
            for part in (title, checkpoint.head, *checkpoint.body):
                digest.update(part)
                file.write(part)
            file.write(digest.digest())
        path.chmod(PRIVATE_FILE)
        stored = numbered(self._folder, "checkpoint")
        for _, old in stored[:-2]:
            old.unlink()
        return stored[-2][0] if len(stored) > 1 else 0


def _read(path: Path) -> Checkpoint | None:
    """None if it is damaged."""
    data = path.read_bytes()
    content = memoryview(data)[:-_DIGEST_BYTES]
    title = _TITLE.match(data)
    if not title or hashlib.sha256(content).digest() != data[-_DIGEST_BYTES:]:
        return None
    if int(title[1]) != FORMAT:
        raise UserError(f"{path} is of format {int(title[1])}, and this bsimon reads format {FORMAT}")
    place = _PLACE.match(data, title.end())
    if not place:
        return None
    end = place.end() + int(place[2])
    return Checkpoint(int(place[1]), content[place.end() : end], [content[end:]])
