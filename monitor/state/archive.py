"""One model in one file.

The file is a first line `bsimon KIND VERSION`, a line of JSON, the raw arrays, and the SHA-256 of all that.
"""

import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Generic

import numpy as np

from bsimon.core.arrays import Arrays
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.packer import Model, pack, unpack
from bsimon.monitor.storage.files import sync_folder

_DIGEST_BYTES = hashlib.sha256().digest_size
_NUMBER_TYPE = re.compile(r"[<|][biuf][1248]")


@dataclass(frozen=True)
class Archive(Generic[Model]):
    """A kind of stored file. Raise `version` whenever `model` gains a field, so that an older release says
    why it cannot read a file. Give the field a default, with which files of earlier versions open.
    """

    kind: str
    version: int
    model: type[Model]

    @property
    def _magic(self) -> bytes:
        return f"bsimon {self.kind} ".encode()

    def recognises(self, path: Path) -> bool:
        # Looking into a pipe would take its first bytes away from the next reader.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(self._magic)) == self._magic

    def save(self, model: Model, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.encode(model))

    def load(self, path: Path) -> Model:
        return self.decode(path.read_bytes(), str(path))

    def encode(self, model: Model) -> bytes:
        tree, arrays = pack(model)
        layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
        head = self._magic + f"{self.version}\n{json.dumps({'model': tree, 'arrays': layout})}\n".encode()
        parts = [memoryview(head), *(array.ravel().data for array in arrays.values())]
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        return b"".join([*parts, digest.digest()])

    def decode(self, data: bytes, name: str) -> Model:
        """`name` says in an error where the data is from."""
        with self.reading(name):
            return unpack(self.model, *self.contents(data, name))

    def contents(self, data: bytes, name: str) -> tuple[Any, Arrays]:
        """What `pack` made of the model. Call it while `reading`."""
        first_line = data[:100].partition(b"\n")[0]
        if not first_line.startswith(self._magic):
            raise UserError(f"{name} is not a bsimon {self.kind}")
        body = memoryview(data)[:-_DIGEST_BYTES]
        if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
            raise UserError(f"{name} is damaged or cut short: its checksum does not match")
        version = first_line.removeprefix(self._magic).decode(errors="replace")
        if version not in map(str, range(1, self.version + 1)):
            raise UserError(
                f"{name} is a {self.kind} of format {version}, "
                f"and this bsimon reads up to format {self.version}"
            )
        header_end = data.index(b"\n", len(first_line) + 1)
        header = json.loads(data[len(first_line) : header_end])
        return header["model"], _read_arrays(header["arrays"], body[header_end + 1 :])

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Contents that pass the checksum, and yet make no sense, raise UserError."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise UserError(f"{name} is not a usable {self.kind}: {error}") from None


def fingerprint(*models: object) -> str:
    """Equal for models that hold the same."""
    return Archive("fingerprint", 1, tuple).encode(models)[-_DIGEST_BYTES:].hex()


def _read_arrays(layout: dict[str, tuple[str, list[int]]], data: memoryview) -> Arrays:
    arrays, offset = {}, 0
    for name, (kind, shape) in layout.items():
        # An array without elements takes no room in the file, however long it claims to be.
        if not _NUMBER_TYPE.fullmatch(kind) or not all(0 <= size <= len(data) + 65_536 for size in shape):
            raise ValueError(f"array {name[:20]} has an impossible type or shape")
        flat = np.frombuffer(data, np.dtype(kind), math.prod(shape), offset)
        arrays[name] = flat.reshape(shape).copy()
        offset += flat.nbytes
    return arrays


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` whole, or not at all, even across a power cut."""
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
