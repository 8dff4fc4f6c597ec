"""Private files and folders that outlast a power cut."""

import os
from pathlib import Path

PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600


def make_folder(path: Path) -> None:
    """With its parents."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(PRIVATE_FOLDER, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    if not hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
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
