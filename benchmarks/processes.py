"""What another process has used. Linux only."""

import os
import re
from pathlib import Path
from typing import Literal


def megabytes(pid: int, field: Literal["VmRSS", "VmHWM", "RssAnon"]) -> float:
    """Of resident memory: now, at its peak, or now without what is mapped from files."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
