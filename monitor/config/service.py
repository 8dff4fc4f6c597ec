"""The whole config file."""

import re

from pydantic import Field, field_validator

from monitor.config.base import Section
from monitor.config.scoring import ScoringConfig
from monitor.config.values import Address, ListenAddress, Secret
from monitor.sources import SourceConfig


class MonitorConfig(ScoringConfig):
    """One source, with its settings."""

    name: str = Field(description="Its `monitor` label, and the last part of its `/ingest/` address.")
    source: SourceConfig

    @field_validator("name")
    @classmethod
    def _fits_an_address(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .:-]{0,99}", name):
            raise ValueError(
                "must start with a letter or digit, and hold at most 100 of those, spaces or _.:-"
            )
        return name


class Config(Section):
    """The daemon."""

    listen: ListenAddress = Field(
        Address("127.0.0.1", 19464), description="Where HTTP is served: `HOST:PORT`. Port 0 takes a free one."
    )
    token: Secret | None = Field(
        None,
        description="Requests that change state must carry `Authorization: Bearer TOKEN`. "
        "Without a token, they are accepted only when listening on loopback.",
    )
    monitors: tuple[MonitorConfig, ...] = Field(min_length=1)
