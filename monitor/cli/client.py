"""Asking a running daemon: what `status`, `incidents` and the actions share."""

import http.client
import json
import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from bsimon.monitor.errors import UserError

DEFAULT_URL = "http://127.0.0.1:19464"
TOKEN_VARIABLE = "BSIMON_TOKEN"
PATIENCE_SECONDS = 120.0


@dataclass(frozen=True)
class Client:
    url: str
    token: str | None = None
    trusted: Path | None = None
    is_pinned: bool = False
    """`trusted` is the daemon's own certificate, so the name under which it is reached does not matter."""

    def ask(self, method: str, path: str, query: list[tuple[str, str]]) -> Any:
        """Raises UserError if the request was at fault, and otherwise OSError."""
        headers = {"Authorization": f"Bearer {self.token}".encode()} if self.token else {}
        connection = self._connection()
        try:
            target = f"{urlsplit(self.url).path.rstrip('/')}{path}?{urlencode(query)}"
            connection.request(method, target, headers=headers)
            response = connection.getresponse()
            content = json.loads(response.read())
            if response.status == 200:
                return content
            message = str(content["error"])
        except ssl.SSLCertVerificationError as error:
            raise OSError(f"{self.url} is not trusted ({error.verify_message}); give --ca-file") from None
        except OSError as error:
            raise OSError(
                f"no daemon answers at {self.url} ({error.strerror or error}); give its --config or --url"
            ) from None
        except (http.client.HTTPException, ValueError, LookupError, TypeError):
            raise OSError(f"what answers at {self.url} is not a bsimon daemon") from None
        finally:
            connection.close()
        if response.status == 401:
            message = f"the daemon needs its token; give --config or --token-file, or set {TOKEN_VARIABLE}"
        raise UserError(message) if response.status < 500 else OSError(message)

    def _connection(self) -> http.client.HTTPConnection:
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
                raise ValueError
            host, port = parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme]
            if parts.scheme == "http":
                return http.client.HTTPConnection(host, port, PATIENCE_SECONDS)
        except (ValueError, http.client.InvalidURL):
            raise UserError(f"--url must be like {DEFAULT_URL}") from None
        from bsimon.monitor.config.tls import trusting

        try:
            context = trusting(self.trusted)
        except ssl.SSLError:
            raise UserError(f"{self.trusted} holds no certificate in PEM") from None
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.check_hostname = not self.is_pinned
        return http.client.HTTPSConnection(host, port, timeout=PATIENCE_SECONDS, context=context)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that find a daemon, and pass the command a `client`."""
    file = click.Path(exists=True, dir_okay=False, path_type=Path)

    @click.option("--config", type=file, help="The daemon's config, for its address, token and certificate.")
    @click.option("--url", metavar="URL", help=f"The daemon's address. Default: {DEFAULT_URL}.")
    @click.option("--token-file", type=file, help=f"Holds the daemon's token. Default: ${TOKEN_VARIABLE}.")
    @click.option("--ca-file", type=file, help="The certificates to trust for HTTPS.")
    @wraps(command)
    def connected(
        config: Path | None, url: str | None, token_file: Path | None, ca_file: Path | None, **rest: object
    ) -> None:
        known = _client_of(config) if config else Client(DEFAULT_URL)
        if url and "://" not in url:
            url = f"{urlsplit(known.url).scheme}://{'127.0.0.1:' * url.isdecimal()}{url}"
        token = token_file.read_text("utf-8-sig", "replace") if token_file else known.token
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        is_pinned = known.is_pinned and not ca_file
        command(client=Client(url or known.url, token, ca_file or known.trusted, is_pinned), **rest)

    return connected


def printable(text: str) -> str:
    """Names come from the data, so they must not be able to steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _client_of(path: Path) -> Client:
    from bsimon.monitor.config.load import load_server
    from bsimon.monitor.config.values import Address

    config = load_server(path)
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.listen.host, config.listen.host)
    url = f"{'https' if config.tls else 'http'}://{Address(host, config.listen.port)}"
    token = config.token.get_secret_value() if config.token else None
    return Client(url, token, config.tls.cert if config.tls else None, config.tls is not None)
