"""Where an engine puts what it seldom reads: in memory at first, then in a blob store."""

import shutil
import tempfile
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from bsimon.monitor.storage.blobs import BlobStore, blob_id

HELD_BYTES = 16 << 20


class Store:
    """Without `blobs` it uses a temporary folder, which it clears by counting each blob's users."""

    def __init__(self, blobs: BlobStore | None) -> None:
        self.lasting = blobs is not None
        self._blobs = blobs
        self._temporary: BlobStore | None = None
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0
        self._users: Counter[str] = Counter()

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds every blob, since the temporary folder ends with the original."""
        copy = Store(None)
        copy._held, copy._users = {blob: self.get(blob) for blob in self._users}, self._users
        copy._held_bytes = sum(map(len, copy._held.values()))
        return vars(copy)

    def put(self, data: bytes) -> str:
        """The caller is a user of the blob."""
        blob = blob_id(data)
        self.use(blob)
        if blob not in self._held:
            self._held[blob] = data
            self._held_bytes += len(data)
        if self._held_bytes > HELD_BYTES:
            with suppress(OSError):  # Nothing is lost to a full disk, and the next `save` reports it.
                self.flush()
        return blob

    def get(self, blob: str, part: slice | None = None) -> bytes:
        """Raises UserError if it is missing or damaged."""
        if blob in self._held:
            return self._held[blob][part or slice(None)]
        return self._open().get(blob, part)

    def is_damaged(self, blob: str) -> bool:
        """As far as is known: it is not read for this."""
        return self._blobs is not None and blob in self._blobs.damaged

    def use(self, blob: str) -> None:
        self._users[blob] += 1

    def release(self, blob: str) -> None:
        self._users[blob] -= 1
        if self._users[blob] > 0:
            return
        del self._users[blob]
        self._held_bytes -= len(self._held.pop(blob, b""))
        if self._temporary:
            self._temporary.remove(blob)

    def flush(self) -> None:
        """Raises OSError."""
        for blob in list(self._held):
            self._open().put(self._held[blob])
            self._held_bytes -= len(self._held.pop(blob))

    def _open(self) -> BlobStore:
        if self._blobs is None:
            folder = tempfile.mkdtemp(prefix="bsimon-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._blobs = self._temporary = BlobStore(Path(folder))
        return self._blobs
