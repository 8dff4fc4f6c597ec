"""Set up `.venv` in this checkout, with nothing but Python, and run one task in it.

python3 deploy/bootstrap.py demo [--listen HOST:PORT]
python3 deploy/bootstrap.py test [PYTEST ARGUMENTS]
python3 deploy/bootstrap.py lint
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
OLDEST_PYTHON = (3, 11)

# For each task, what to install, and the modules to run. Further arguments go to the last.
TASKS = {
    "demo": (".", [["bsimon", "demo"]]),
    "test": (".[dev]", [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]]),
    "lint": (".[dev]", [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]]),
}


def call(*command: str) -> None:
    status = subprocess.call(command)
    if status:
        sys.exit(status)


def install(requirement: str) -> None:
    """Does nothing if this was installed before, here and from the same pyproject.toml."""
    recipe = f"{ROOT} {requirement}".encode() + (ROOT / "pyproject.toml").read_bytes()
    done = VENV / f"installed-{hashlib.sha256(recipe).hexdigest()[:16]}"
    if done.exists():
        return
    print(f"Installing into {VENV}; the first time takes a minute or two.", file=sys.stderr)
    if not (VENV / "bin" / "pip").exists():
        call(sys.executable, "-m", "venv", str(VENV))
    call(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    done.touch()


def main(arguments: list[str]) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"bsimon needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if not arguments or arguments[0] not in TASKS:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    requirement, (*first, last) = TASKS[arguments[0]]
    os.chdir(ROOT)
    install(requirement)
    for command in first:
        call(PYTHON, "-m", *command)
    os.execv(PYTHON, [PYTHON, "-m", *last, *arguments[1:]])


if __name__ == "__main__":
    main(sys.argv[1:])
