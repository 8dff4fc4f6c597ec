"""A monitor's settings as they are stored, so that old input can be scored again as it was then."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from bsimon.core.span import Span
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.config.spans import describe_span

_VERSION = version("bsimon")


@dataclass(frozen=True)
class StoredSettings:
    """Equal ones give equal scores. Of the source only the type is here, as the rest may hold secrets."""

    source: str
    scoring: dict[str, Any]
    """As a config would give them."""
    stamps: tuple[str, ...]
    """The version of bsimon, and the size and age of each file that is named."""

    @classmethod
    def of(cls, config: MonitorConfig) -> Self:
        scoring = {name: _plain(getattr(config, name)) for name in ScoringConfig.model_fields}
        sections = (getattr(config, name) for name in ScoringConfig.model_fields)
        files = (path.stat() for section in sections for path in _files(section) if path.exists())
        stamps = (_VERSION, *(f"{file.st_size} {file.st_mtime_ns}" for file in files))
        return cls(config.source.type, scoring, stamps)

    def config(self) -> ScoringConfig:
        """Raises ValueError if they no longer hold, as when a file is gone."""
        return ScoringConfig.model_validate(self.scoring)

    def differ(self, other: Self, *sections: str) -> bool:
        return any(self.scoring.get(section) != other.scoring.get(section) for section in sections)


def _files(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel):
        for _, part in value:
            yield from _files(part)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return {name: _plain(part) for name, part in value if name in value.model_fields_set}
    if isinstance(value, Span):
        return describe_span(value)
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return str(value) if isinstance(value, Path) else value
