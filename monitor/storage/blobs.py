"""Large, unchanging pieces of state, which are written once and not with each checkpoint."""

import hashlib
import re
import threading
from collections.abc import Set
from pathlib import Path

from bsimon.monitor.errors import UserError
from bsimon.monitor.state.archive import replacing

_BLOB_ID = re.compile(r"[0-9a-f]{64}")


def blob_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class BlobStore:
    """A file for each blob, named by its `blob_id`. One thread may collect while another puts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.damaged: set[str] = set()
        """Those that `get` could not give whole."""
        self._young: set[str] = set()
        self._lock = threading.Lock()

    def put(self, data: bytes) -> str:
        """Once this returns, the blob survives a power cut. Raises OSError."""
        blob = blob_id(data)
        with self._lock:
            self._young.add(blob)
            self._write(self._path(blob), data)
            self.damaged.discard(blob)
        return blob

    def get(self, blob: str, part: slice | None = None) -> bytes:
        """Raises UserError if it is missing or damaged. Checking a `part` is left to the caller."""
        path = self._path(blob)
        try:
            with path.open("rb") as file:
                if part is not None:
                    start, stop, _ = part.indices(path.stat().st_size)
                    file.seek(start)
                    return file.read(max(stop - start, 0))
                data = file.read()
        except OSError as error:
            self.damaged.add(blob)
            raise UserError(f"{path} cannot be read: {error.strerror}") from None
        if blob_id(data) != blob:
            self.damaged.add(blob)
            raise UserError(f"{path} is damaged or cut short: its checksum does not match")
        return data

    def collect(self, keep: Set[str]) -> None:
        """Remove the blobs that are neither in `keep` nor were put since the last call.

        Call it once a checkpoint is durable and before the next is begun, with the blobs of every checkpoint
        that may yet be loaded. What engines have put in the meantime is then safe.
        """
        with self._lock:
            for path in self._folder.glob("*"):
                ours = _BLOB_ID.fullmatch(path.name) or path.suffix == ".tmp"  # A crash leaves a draft.
                if ours and path.name not in keep and path.name not in self._young:
                    path.unlink(missing_ok=True)
            self._young.clear()

    def remove(self, blob: str) -> None:
        self._path(blob).unlink(missing_ok=True)

    def _path(self, blob: str) -> Path:
        if not _BLOB_ID.fullmatch(blob):
            raise UserError(f"{blob[:70]!r} is not the name of a stored blob")
        return self._folder / blob

    def _write(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)


class BlobCache(BlobStore):
    """A copy of blobs that are safe elsewhere, so it does not wait for the disk."""

    def _write(self, path: Path, data: bytes) -> None:
        path.write_bytes(data)
