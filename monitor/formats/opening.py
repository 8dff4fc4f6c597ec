"""Opens a file or standard input, compressed or not, as tables."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from bsimon.monitor.config.input import FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.binary import npy_tables, parquet_tables
from bsimon.monitor.formats.names import listed
from bsimon.monitor.formats.report import Report, setting
from bsimon.monitor.formats.table import Table
from bsimon.monitor.formats.text import TextReader

BLOCK_BYTES = 1 << 22
_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BINARY = {"parquet": (b"PAR1", parquet_tables), "npy": (b"\x93NUMPY", npy_tables)}
_UNSUPPORTED = {b"\x28\xb5\x2f\xfd": "unpack it with zstd first", b"\xd0\xcf\x11\xe0": "save it as CSV"}


def file_tables(
    path: Path | str,
    format: FormatConfig,
    reader: TextReader,
    report: Report,
    progress: Callable[[int], None] | None = None,
) -> Iterator[Table]:
    """`progress` is told how many more bytes of the file, as it is stored, have been read."""
    try:
        with ExitStack() as stack:
            stored: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            file = stack.enter_context(io.BufferedReader(_Counted(stored, progress)))
            file = _unpacked(file, stack, report)
            start = file.peek(512)[:512]
            for name, (magic, tables) in _BINARY.items():
                if format.type == name or (format.type == "auto" and start.startswith(magic)):
                    report.unit = "row"
                    yield from tables(file)
                    return
            _check_is_text(start, format)
            while block := file.read(BLOCK_BYTES):
                yield reader.read(block, final=len(block) < BLOCK_BYTES)
                if len(block) < BLOCK_BYTES:
                    return
            yield reader.read(b"", final=True)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


class _Counted(io.RawIOBase):
    def __init__(self, file: Any, progress: Callable[[int], None] | None) -> None:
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
        archive = stack.enter_context(zipfile.ZipFile(io.BytesIO(file.read())))
        return stack.enter_context(_only_member(archive, report))
    opener = next((opener for magic, opener in _COMPRESSED.items() if start.startswith(magic)), None)
    return stack.enter_context(opener(file)) if opener else file


def _only_member(archive: zipfile.ZipFile, report: Report) -> IO[bytes]:
    members = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if "[Content_Types].xml" in members or "mimetype" in members:
        raise UserError("this is a workbook; save it as CSV")
    if len(members) > 1 and all(name.endswith(".npy") for name in members):
        members = [max(members, key=lambda name: archive.getinfo(name).file_size)]
        report.note(f"Of the arrays in the archive the largest is read, {listed(members)}.")
    if len(members) != 1:
        raise UserError(f"the archive must hold one file, but holds {listed(members)}")
    try:
        return archive.open(members[0])
    except (RuntimeError, ValueError) as error:
        raise UserError(f"cannot be unpacked: {error}") from None


def _check_is_text(start: bytes, format: FormatConfig) -> None:
    for magic, advice in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise UserError(f"this kind of file is not read; {advice}")
    if (
        start.count(0) > len(start) // 4
        and not format.encoding
        and not start.startswith((b"\xff\xfe", b"\xfe\xff"))
    ):
        raise UserError(
            f"this is not UTF-8 text; if it is text, name its encoding with {setting('format.encoding')}"
        )
