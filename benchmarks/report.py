"""What a benchmark is asked for, and what it prints."""

import math
import os
import platform
import re
from collections.abc import Collection, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("bsimon", "numpy", "numba", "scipy", "scikit-learn", "river")


def chosen(names: Collection[str], only: Collection[str]) -> list[str]:
    """The names that `--only` picks, or all if it picks none of them."""
    return [name for name in names if name in only] or list(names)


def print_table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """In Markdown. Each line appears as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for line in lines:
        print("|", " | ".join(map(str, line)), "|", flush=True)
    print()


def percent(share: float, decimals: int = 1) -> str:
    return "-" if math.isnan(share) else f"{100 * share:.{decimals}f} %"


def whole(length: float) -> str:
    return f"{length:,.0f}" if math.isfinite(length) else "never"


def print_hardware() -> None:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print(
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, one used; "
        f"{platform.system()}, Python {platform.python_version()}; {libraries}."
    )
