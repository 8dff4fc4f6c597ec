"""The state directory: one daemon's, with a folder for each monitor."""

import fcntl
import os
from pathlib import Path

from bsimon.monitor.errors import UserError

PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600


class StateDirectory:
    """Held from construction until `release`, or until the process ends in any way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._monitors = path / "monitors"
        try:
            make_folder(self._monitors)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, PRIVATE_FILE)
        except OSError as error:
            raise UserError(
                f"cannot keep state in {path}: {error.strerror}. Name a writable folder with `state_dir` "
                "or --state-dir, or `none` to forget everything at each stop."
            ) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise OSError(
                f"the state directory {path} is in use by another bsimon. "
                "Stop that one, or give this one its own `state_dir`."
            ) from None

    def folder_of(self, monitor: str) -> Path:
        return self._monitors / monitor

    def monitors(self) -> list[str]:
        """Those that have state here."""
        return sorted(folder.name for folder in self._monitors.iterdir())

    def release(self) -> None:
        os.close(self._lock)


def make_folder(path: Path) -> None:
    """With its parents, private, and so that it outlasts a power cut."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(PRIVATE_FOLDER, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def numbered(folder: Path, kind: str) -> list[tuple[int, Path]]:
    """The files that `name_of` named, in order."""
    paths = folder.glob(f"{kind}-{'[0-9]' * 16}")
    return sorted((int(path.name.rpartition("-")[2]), path) for path in paths)


def name_of(kind: str, number: int) -> str:
    return f"{kind}-{number:016d}"
