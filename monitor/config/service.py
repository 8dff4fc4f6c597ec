"""The whole config file."""

import re
import socket
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from bsimon.monitor.alerts.notifiers import NotifierConfig
from bsimon.monitor.alerts.notifiers.base import Notifier, names_of
from bsimon.monitor.config.base import Section
from bsimon.monitor.config.endpoint import split_web_url
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.spans import SECOND, DurationOrAuto
from bsimon.monitor.config.tls import ServerTls
from bsimon.monitor.config.values import Address, ListenAddress, Secret, StateFolder
from bsimon.monitor.sources import SourceConfig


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

    @model_validator(mode="after")
    def _suits_its_source(self) -> Self:
        return self.model_copy(update=self.source.implied_settings(self))


class ServerConfig(Section):
    """The daemon's own settings, which are enough to find it and speak to it."""

    listen: ListenAddress = Field(
        Address("127.0.0.1", 19464), description="Where HTTP is served: `HOST:PORT`. Port 0 takes a free one."
    )
    token: Secret | None = Field(
        None,
        description="Needed to change state, and beyond loopback also to read the page and the API. "
        "Without one, changes are accepted only on loopback. See [access](daemon.md#who-may-do-what).",
    )
    hosts: tuple[str, ...] = Field(
        (),
        description="Further names under which a daemon on loopback is reached, such as a reverse proxy's. "
        "Others are refused, so that a web page cannot reach it by pointing a name of its own here.",
    )
    external_url: str | None = Field(
        None, description="Where people reach the live page, for links in alerts. Default: where it listens."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that is logged."
    )
    tls: ServerTls | None = Field(None, description="Serve HTTPS in place of HTTP. See below.")
    state_dir: StateFolder | None = Field(
        None,
        description="Where [state](daemon.md#state) is kept. Default: `$STATE_DIRECTORY`, else beside "
        "the config, as `plant.yaml.state` for `plant.yaml`. With `none`, a stop forgets everything.",
    )
    checkpoint_every: DurationOrAuto = Field(
        None, description="How often state is saved whole, which keeps the journal short. `auto` is a minute."
    )


class Config(ServerConfig):
    """The daemon."""

    monitors: tuple[MonitorConfig, ...] = Field(min_length=1)
    notify: tuple[NotifierConfig, ...] = Field((), description="Where [alerts go](daemon.md#notifications).")

    @field_validator("external_url")
    @classmethod
    def _can_lead_a_link(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = split_web_url(url)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("goes into every alert, so it must have no login, ? or #")
        return parts.geturl().rstrip("/")

    @field_validator("notify")
    @classmethod
    def _are_distinct(cls, notifiers: tuple[Notifier, ...], info: ValidationInfo) -> tuple[Notifier, ...]:
        names = names_of(notifiers)
        known = [monitor.name for monitor in info.data.get("monitors", ())]
        for index, (name, notifier) in enumerate(zip(names, notifiers, strict=True)):
            if name in names[:index]:
                raise ValueError(f"two notifiers are named {name!r}; give each a `name` of its own")
            if known and (unknown := [each for each in notifier.monitors if each not in known]):
                raise ValueError(f"{name} is for {unknown[0]!r}, but the monitors are {', '.join(known)}")
        return notifiers

    @property
    def notifiers(self) -> dict[str, Notifier]:
        return dict(zip(names_of(self.notify), self.notify, strict=True))

    def site(self, port: int | None = None) -> str:
        """The live page's address for others, without a last slash. `port` is the one that was taken."""
        host = socket.gethostname() if self.listen.host in ("", "0.0.0.0", "::") else self.listen.host
        scheme = "https" if self.tls else "http"
        return self.external_url or f"{scheme}://{Address(host, port or self.listen.port)}"

    @property
    def state_path(self) -> Path | None:
        return self.state_dir if isinstance(self.state_dir, Path) else None

    @property
    def checkpoint_seconds(self) -> float:
        return self.checkpoint_every.length / SECOND if self.checkpoint_every else 60.0
