"""The state directory: one daemon's, with a folder for each monitor."""

import fcntl
import os
from pathlib import Path

from bsimon.monitor.errors import UserError
from bsimon.monitor.storage.files import PRIVATE_FILE, make_folder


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
        return sorted(folder.name for folder in self._monitors.iterdir() if folder.is_dir())

    def release(self) -> None:
        os.close(self._lock)
