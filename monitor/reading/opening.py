"""Opens a file or standard input, compressed or not, as tables."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import repeat
from pathlib import Path
from typing import IO, Any

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.binary import npy_tables, parquet_tables, sheet_as_csv
from bsimon.monitor.formats.names import listed
from bsimon.monitor.formats.report import Report, setting
from bsimon.monitor.formats.table import Table
from bsimon.monitor.reading.text import TextReader

Progress = Callable[[int], None]
BLOCK_BYTES = 1 << 22
_END_BYTES = 1 << 15
_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BINARY = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_REFUSED = {
    b"\x28\xb5\x2f\xfd": "this kind of file is not read; unpack it with zstd first",
    b"bsimon baseline ": "this is a baseline that `bsimon learn` saved, not a table; give it as --baseline",
}


def file_tables(path: Path | str, reader: TextReader, progress: Progress | None = None) -> Iterator[Table]:
    """`progress` is told how many more bytes of the file, as it is stored, have been read."""
    format, report = reader.format, reader.report
    try:
        with ExitStack() as stack:
            stored: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            plain = stack.enter_context(io.BufferedReader(_Counted(stored, progress)))
            file = _unpacked(plain, stack, report)
            start = file.peek(512)[:512]
            kind = next((kind for magic, kind in _BINARY.items() if start.startswith(magic)), None)
            kind = kind if format.type == "auto" else format.type
            report.unit = "row" if kind in _BINARY.values() else "line"
            if kind == "parquet":
                if (
                    file is not plain or not Path(path).is_file()
                ):  # Its index is at its end, and a pipe cannot go back.
                    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
                    with path.open("wb") as copy:
                        shutil.copyfileobj(file, copy)
                yield from parquet_tables(Path(path).absolute())
                return
            if kind == "npy":
                yield from npy_tables(file)
                return
            if kind == "xlsx":
                file = sheet_as_csv(io.BytesIO(file.read()), format.records, report)
                reader.expect_sheet()
            elif refusal := next((text for magic, text in _REFUSED.items() if start.startswith(magic)), None):
                raise UserError(refusal)
            elif b"\0\0\0\0" in start[:16] and not format.encoding:
                raise UserError(
                    f"this is not UTF-8 text; if it is text, name its {setting('format.encoding')}"
                )
            is_long = file is plain and size_of(path) > BLOCK_BYTES
            for size in _whole_lines(Path(path)) if is_long else repeat(BLOCK_BYTES):
                block = file.read(size)
                yield from reader.read(block, len(block) < size)
                if len(block) < size:
                    return
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def size_of(path: Path | str) -> int:
    """In bytes. It is 0 for a pipe, and for what cannot be read."""
    with suppress(OSError):
        return Path(path).stat().st_size if str(path) != "-" else 0
    return 0


def _whole_lines(path: Path) -> Iterator[int]:
    """The sizes of blocks that end with a line. To join a half line to the next block would copy it."""
    with path.open("rb") as file:
        while True:
            file.seek(BLOCK_BYTES, io.SEEK_CUR)
            yield BLOCK_BYTES + len(file.readline(_END_BYTES))


def last_tables(path: Path | str, reader: TextReader) -> list[Table]:
    """The last records of a plain text file, whose first ones the reader has had. None of any other input."""
    if not Path(path).is_file():
        return []
    with suppress(UserError), Path(path).open("rb") as file:
        if not (start := file.read(8)).startswith((*_COMPRESSED, *_BINARY)) and b"\0" not in start:
            file.seek(max(file.seek(0, io.SEEK_END) - _END_BYTES, 0))
            return reader.trial().read(file.read().partition(b"\n")[2], final=True)
    return []


class _Counted(io.RawIOBase):
    def __init__(self, file: Any, progress: Progress | None) -> None:
        self._file, self._progress = file, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        if self._progress and count:
            self._progress(count)
        return count


def _unpacked(file: Any, stack: ExitStack, report: Report) -> Any:
    start = file.peek(8)
    if start.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(io.BytesIO(data := file.read())))
        if not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):  # A workbook.
            return io.BufferedReader(io.BytesIO(data))
        return stack.enter_context(_only_member(archive, report))
    opener = next((opener for magic, opener in _COMPRESSED.items() if start.startswith(magic)), None)
    return stack.enter_context(opener(file)) if opener else file


def _only_member(archive: zipfile.ZipFile, report: Report) -> IO[bytes]:
    members = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(members) > 1 and all(name.endswith(".npy") for name in members):
        members = [max(members, key=lambda name: archive.getinfo(name).file_size)]
        report.note(f"Of the arrays in the archive the largest is read, {listed(members)}.")
    if len(members) != 1:
        raise UserError(f"the archive must hold one file, but holds {listed(members)}")
    try:
        return archive.open(members[0])
    except (RuntimeError, ValueError) as error:
        raise UserError(f"cannot be unpacked: {error}") from None
