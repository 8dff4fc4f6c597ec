"""The settings of an HTTP server that bsimon calls: its address, a login and TLS."""

import os
import re
import ssl
from base64 import b64encode
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from bsimon.monitor.config.base import Section
from bsimon.monitor.config.tls import ClientTls
from bsimon.monitor.config.values import Secret

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class HttpEndpoint(Section):
    url: Secret
    username: Secret | None = Field(None, description="For basic authentication. Or give it in the URL.")
    password: Secret | None = Field(None, description="Text, `${VAR}` or `{file: PATH}`.")
    token: Secret | None = Field(None, description="Sent as `Authorization: Bearer TOKEN`.")
    headers: dict[str, Secret] = Field({}, description="Further headers. Their values are kept secret.")
    tls: ClientTls | None = Field(
        None, description="For a private authority, or a client certificate. See below."
    )

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr) -> SecretStr:
        split_web_url(url.get_secret_value())
        return url

    @field_validator("headers", mode="before")
    @classmethod
    def _have_names(cls, headers: object) -> object:
        if not isinstance(headers, dict) or not all(
            re.fullmatch(r"[\w.-]+", key, re.ASCII) for key in headers
        ):
            raise ValueError("write each as NAME: VALUE, with only letters, digits and _.- in NAME")
        return headers

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        username, password = self._login()
        if password and not username:
            raise ValueError("has a password but no username")
        if bool(username) + bool(self.token) + ("authorization" in map(str.lower, self.headers)) > 1:
            raise ValueError("takes only one of a username, a token and an Authorization header")
        if any(map(_CONTROL.search, self._headers().values())):
            raise ValueError("a token or header must be one line of text")
        return self

    @property
    def address(self) -> SplitResult:
        """Without the login. It may still hold a token."""
        parts = split_web_url(self.url.get_secret_value())
        return parts._replace(netloc=parts.netloc.rpartition("@")[2])

    def request_options(self) -> dict[str, Any]:
        """For a request by aiohttp. A redirect could lead the login to another host."""
        return {
            "headers": self._headers(),
            "ssl": self.tls.context() if self.tls else True,
            "allow_redirects": False,
        }

    def _login(self) -> tuple[str, str]:
        parts = split_web_url(self.url.get_secret_value())
        username = self.username.get_secret_value() if self.username else unquote(parts.username or "")
        return username, self.password.get_secret_value() if self.password else unquote(parts.password or "")

    def _headers(self) -> dict[str, str]:
        headers = {"User-Agent": "bsimon"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.get_secret_value().strip()}"
        elif any(login := self._login()):
            headers["Authorization"] = f"Basic {b64encode(':'.join(login).encode()).decode()}"
        return headers | {
            name.title(): text.get_secret_value().strip() for name, text in self.headers.items()
        }


def split_web_url(url: str) -> SplitResult:
    """Raises ValueError, which does not quote it."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        is_whole = parts.hostname and parts.port != 0 and not re.search(r"\s", url.strip())
        if parts.scheme in ("http", "https") and is_whole:
            return parts
    raise ValueError("must be a URL that starts with http:// or https://")


def describe_failure(error: BaseException, timeout: float) -> str:
    """Why a request got no answer. aiohttp's own messages quote the address, so none is passed on."""
    error = getattr(error, "os_error", error)
    if isinstance(error, TimeoutError):
        return f"no answer came within {timeout:g} s"
    if isinstance(error, ssl.CertificateError):
        return "its certificate is not trusted, has expired or is for another name; see tls.ca"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed; does it speak HTTPS?"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower() if error.errno > 0 else "its host name was not found"
    return f"the exchange broke off ({type(error).__name__})"


def describe_status(status: int) -> str:
    """The answer's own words are left out, since they may quote the request."""
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    hint = "; redirects are not followed, so give the final address" if 300 <= status < 400 else ""
    return f"the answer was {status}{phrase}{hint}"
