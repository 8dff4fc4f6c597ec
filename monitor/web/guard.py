"""Who may ask for what."""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from monitor.config.service import Config
from monitor.config.values import is_loopback
from monitor.web.common import DAEMON, refuse

_READING = ("GET", "HEAD")


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    refusal = refusal_of(request, request.app[DAEMON].config)
    return await handler(request) if refusal is None else refusal


def refusal_of(request: web.Request, config: Config) -> web.Response | None:
    on_loopback = is_loopback(config.listen.host)
    has_token = _has_token(request, config)
    if on_loopback and not has_token and not _names_this_machine(request.headers.get("Host", ""), config):
        return refuse(403, "this host name is not known here; add it to `hosts` in the config")
    if request.method in _READING:
        return None
    if _is_cross_origin(request):
        return refuse(403, "a page from another origin cannot change anything")
    if config.token is None:
        return None if on_loopback else refuse(403, "beyond loopback this needs a `token` in the config")
    if not has_token:
        return refuse(401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
    return None


def _has_token(request: web.Request, config: Config) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if config.token is None or scheme.lower() != "bearer":
        return False
    expected = config.token.get_secret_value()
    return hmac.compare_digest(*(text.strip().encode(errors="surrogateescape") for text in (given, expected)))


def _names_this_machine(header: str, config: Config) -> bool:
    """A site can point its own name at 127.0.0.1, and is then of the same origin to a browser."""
    try:
        host = (urlsplit(f"//{header}").hostname or "localhost").rstrip(".")
        known = {name.lower() for name in ("localhost", socket.gethostname(), *config.hosts)}
        if host not in known and not host.endswith(".localhost"):
            ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_cross_origin(request: web.Request) -> bool:
    """Browsers say where a request comes from. Other clients send neither header."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return True
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()
