"""One model in one file.

The file is a first line `bsimon KIND VERSION`, a line of JSON, the raw arrays, and the SHA-256 of all that.
"""

import hashlib
import json
import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Generic

import numpy as np

from core.arrays import Arrays
from monitor.errors import UserError
from monitor.state.packer import Model, pack, unpack

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Archive(Generic[Model]):
    """A kind of stored file. Raise `version` whenever a change to `model` would misread older files."""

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
        tree, arrays = pack(model)
        layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
        head = self._magic + f"{self.version}\n{json.dumps({'model': tree, 'arrays': layout})}\n".encode()
        digest = hashlib.sha256()
        with replacing(path) as file:
            for part in chain([head], (array.tobytes() for array in arrays.values())):
                digest.update(part)
                file.write(part)
            file.write(digest.digest())

    def load(self, path: Path) -> Model:
        data = path.read_bytes()
        first_line = data[:100].partition(b"\n")[0]
        if not first_line.startswith(self._magic):
            raise UserError(f"{path} is not a bsimon {self.kind}")
        body = memoryview(data)[:-_DIGEST_BYTES]
        if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
            raise UserError(f"{path} is damaged or cut short: its checksum does not match")
        version = first_line.removeprefix(self._magic).decode(errors="replace")
        if version != str(self.version):
            raise UserError(
                f"{path} is a {self.kind} of format {version}, and this bsimon reads format {self.version}"
            )
        try:
            header_end = data.index(b"\n", len(first_line) + 1)
            header = json.loads(data[len(first_line) : header_end])
            return unpack(self.model, header["model"], _read_arrays(header["arrays"], body[header_end + 1 :]))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise UserError(f"{path} is not a usable {self.kind}: {error}") from None


def _read_arrays(layout: dict[str, tuple[str, list[int]]], data: memoryview) -> Arrays:
    arrays, offset = {}, 0
    for name, (kind, shape) in layout.items():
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
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
