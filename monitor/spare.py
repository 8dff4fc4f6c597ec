"""How many more processes this machine has room for."""

import math
import re
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl

_BYTES_A_PROCESS = 512 << 20
"""One that compiles takes up to about this. One that learns takes a quarter, and leaves the rest."""
_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""For cgroups 2 and 1: the file with the limit, and the line of `memory.stat` that cannot be reclaimed."""


def spare_processes() -> int:
    # In a frozen or embedded Python, `sys.executable` is the application itself.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return 0
    # Polars heeds the affinity mask, a cgroup's quota and POLARS_MAX_THREADS.
    return int(max(min(pl.thread_pool_size() - 1, spare_bytes(Path("/")) / _BYTES_A_PROCESS), 0))


def spare_bytes(root: Path) -> float:
    """On Linux, what is left of the machine's memory and under each limit of a service or container."""
    spare = math.inf
    with suppress(OSError):
        if available := re.search(r"MemAvailable: *(\d+) kB", (root / "proc/meminfo").read_text()):
            spare = int(available[1]) << 10
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _FILES:
                limit, used = _FILES[controller]
                for group in (Path(name), *Path(name).parents):
                    spare = min(
                        spare,
                        _left(root / "sys/fs/cgroup" / controller / group.relative_to("/"), limit, used),
                    )
    return spare


def _left(folder: Path, limit: str, used: str) -> float:
    try:
        figures = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        return int((folder / limit).read_text()) - int(figures[used])
    except (OSError, ValueError, KeyError):  # The group is not visible, or its limit is "max".
        return math.inf
