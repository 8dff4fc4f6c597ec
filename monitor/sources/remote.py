"""The settings that sources with a server at the other end have in common."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import unquote

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.config.values import Address, Secret
from bsimon.monitor.sources.base import Source

# The login reaches to the last @, so that no part of an unescaped password is taken for the host and shown.
_URL = re.compile(r"([\w.]+)://(?:(.*)@)?(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?(/[^?#\s]*)?")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_as_list)
Name = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Owner:
    """The monitor that a source belongs to."""

    name: str = ""
    fields: FieldsConfig = field(default_factory=FieldsConfig)
    folder: str = ""
    """That of its config."""


@dataclass(frozen=True)
class Url:
    """As text it is without its login."""

    scheme: str
    address: Address
    path: str
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}"


class RemoteSource(Source):
    """Its library is an extra, which has the name of the source's type."""

    LIBRARY: ClassVar[str]

    type: str
    _owner: Owner = PrivateAttr(default_factory=Owner)

    @model_validator(mode="after")
    def _has_library(self) -> Self:
        if find_spec(self.LIBRARY) is None:
            raise ValueError(f"needs the extra {self.type!r}: install bsimon with [{self.type}] or [all]")
        return self

    @property
    def owner(self) -> Owner:
        return self._owner

    def owned_by(self, owner: Owner) -> Self:
        source = self.model_copy()
        source._owner = owner
        return source


class UrlSource(RemoteSource):
    PORTS: ClassVar[dict[str, int]]
    """The schemes, and the port that each implies."""

    url: Secret
    username: Secret | None = Field(None, description="Or give it in the URL.")
    password: Secret | None = Field(None, description="Text, `${VAR}` or `{file: PATH}`.")

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr) -> SecretStr:
        cls._parse(url)
        return url

    @model_validator(mode="after")
    def _has_whole_login(self) -> Self:
        if self.server.password and not self.server.username:
            raise ValueError("has a password but no username")
        return self

    @classmethod
    def _parse(cls, url: SecretStr) -> Url:
        match = _URL.fullmatch(url.get_secret_value().strip())
        if not match or match[1].lower() not in cls.PORTS or not 0 < int(match[5] or 1) < 65_536:
            raise ValueError("must be " + " or ".join(f"{scheme}://HOST:PORT" for scheme in cls.PORTS))
        scheme = match[1].lower()
        username, _, password = (match[2] or "").partition(":")
        address = Address(match[3] or match[4], int(match[5] or cls.PORTS[scheme]))
        return Url(scheme, address, match[6] or "", unquote(username) or None, unquote(password) or None)

    @property
    def server(self) -> Url:
        url = self._parse(self.url)
        username = self.username.get_secret_value() if self.username else url.username
        password = self.password.get_secret_value() if self.password else url.password
        return Url(url.scheme, url.address, url.path, username, password)


def introduce_owner(source: Source, info: ValidationInfo) -> Source:
    """Tell a source of its monitor, whose name and fields are validated before it."""
    if not isinstance(source, RemoteSource):
        return source
    monitor, folder = info.data or {}, (info.context or {}).get("folder", "")
    return source.owned_by(Owner(monitor.get("name", ""), monitor.get("fields", FieldsConfig()), str(folder)))
