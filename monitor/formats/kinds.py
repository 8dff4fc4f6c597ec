"""What a single cell is. For looking at the first few, not for reading them all."""

from enum import Enum
from functools import lru_cache

from bsimon.monitor.formats.cells import MISSING, SWITCHES, WRITTEN_NUMBER
from bsimon.monitor.formats.spellings import spelling_of


class Kind(Enum):
    EMPTY = 0
    NUMBER = 1
    STAMP = 2
    TEXT = 3


def kind_of(cell: str) -> Kind:
    return _kind_of(cell) if len(cell) < 100 else Kind.TEXT


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> Kind:
    if cell.lower() in MISSING:
        return Kind.EMPTY
    if cell.lower() in SWITCHES or WRITTEN_NUMBER.match(cell):
        return Kind.NUMBER
    return Kind.STAMP if spelling_of(cell) else Kind.TEXT
