"""The whole config file."""

import re
from typing import Literal

from pydantic import Field, field_validator

from monitor.config.base import Section
from monitor.config.scoring import ScoringConfig
from monitor.config.values import Address, ConfigPath, ListenAddress, Secret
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
    hosts: tuple[str, ...] = Field(
        (),
        description="Further names under which a daemon on loopback is reached, such as a reverse proxy's. "
        "Others are refused, so that a web page cannot reach it by pointing a name of its own here.",
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that is logged."
    )
    state_dir: ConfigPath | None = Field(
        None, description="Reserved for checkpoints. Nothing is stored there yet."
    )
    monitors: tuple[MonitorConfig, ...] = Field(min_length=1)
