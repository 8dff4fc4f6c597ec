"""Checks on the files that a command names, before any work is done."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from bsimon.monitor.errors import UserError


def is_standard_output(name: str | None) -> bool:
    return name in ("-", "/dev/stdout")


def check_paths(
    files: Iterable[str], other_inputs: Iterable[str | Path | None], outputs: Mapping[str, str | None]
) -> None:
    """Each input can be read, each output can be written, and no output would overwrite anything in use."""
    used = [Path(path).stat() for path in other_inputs if path and Path(path).exists()]
    for name in files:
        path = Path(name)
        if name != "-" and (path.is_dir() or not os.access(path, os.R_OK)):
            why = (
                "it is a folder"
                if path.is_dir()
                else "permission denied"
                if path.exists()
                else "no such file"
            )
            raise UserError(f"cannot read {name}: {why}")
        with suppress(OSError):  # Standard input may be closed.
            used.append(os.fstat(0) if name == "-" else path.stat())

    flags: dict[Path | None, str] = {}
    for flag, target in outputs.items():
        if target is None:
            continue
        place = None if is_standard_output(target) else Path(target).resolve()
        if flags.setdefault(place, flag) != flag and target != os.devnull:
            raise UserError(f"{flags[place]} and {flag} cannot both be written to {target}")
        if place is not None:
            _check_output(flag, Path(target), used)


def _check_output(flag: str, path: Path, used: list[os.stat_result]) -> None:
    if path.is_dir():
        raise UserError(f"{flag}: {path} is a folder")
    if path.is_file() and any(os.path.samestat(path.stat(), other) for other in used):
        raise UserError(f"{flag}: {path} is an input, and would be overwritten")
    if path.exists() and not os.access(path, os.W_OK):
        raise UserError(f"{flag}: cannot write {path}: permission denied")
    folder = path.resolve().parent
    if (path.is_file() or not path.exists()) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        why = "permission denied" if folder.is_dir() else "no such folder"
        raise UserError(f"{flag}: cannot write in {folder}: {why}")
