"""Who may ask for what."""

import hmac
import ipaddress
import socket
from base64 import b64decode
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import SecretStr

from bsimon.monitor.config.service import Config
from bsimon.monitor.config.values import is_loopback
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.web import influx
from bsimon.monitor.web.common import DAEMON, refuse

_READING = ("GET", "HEAD")
_OPEN_PATHS = ("/metrics", "/-/healthy", "/-/ready")
"""For Prometheus and for probes. They show readings only as `may_see_readings` allows."""


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    refusal = refusal_of(request, request.app[DAEMON].config)
    return await handler(request) if refusal is None else refusal


def refusal_of(request: web.Request, config: Config) -> web.Response | None:
    on_loopback = is_loopback(config.listen.host)
    tokens = [token for token in (config.token, *_source_tokens(request, config)) if token is not None]
    has_token = any(_bears(request, token) for token in tokens)
    if on_loopback and not has_token and not _names_this_machine(request.headers.get("Host", ""), config):
        return refuse(403, "this host name is not known here; add it to `hosts` in the config")
    if request.method in _READING:
        is_open = on_loopback or config.token is None or request.path in _OPEN_PATHS
        return None if is_open or has_token else _challenge()
    if _is_cross_origin(request):
        return refuse(403, "a page from another origin cannot change anything")
    if not tokens:
        return None if on_loopback else refuse(403, "beyond loopback this needs a `token` in the config")
    return None if has_token else _challenge()


def may_see_readings(request: web.Request, config: Config) -> bool:
    """For a scrape, which is open to all. Beyond loopback, it gets readings only with the token."""
    return is_loopback(config.listen.host) or (config.token is not None and _bears(request, config.token))


def _challenge() -> web.Response:
    """A browser answers only `Basic`: it asks for the token, and then sends it with each request."""
    refusal = refuse(
        401, "send the header `Authorization: Bearer TOKEN`, or log in with the token as password"
    )
    refusal.headers.add("WWW-Authenticate", 'Basic realm="bsimon", charset="UTF-8"')
    refusal.headers.add("WWW-Authenticate", "Bearer")
    return refusal


def _source_tokens(request: web.Request, config: Config) -> list[SecretStr | None]:
    sources = {each.name: each.source for each in config.monitors if isinstance(each.source, HttpSource)}
    if request.path == influx.QUERY:  # It names no monitor, and neither changes nor tells anything.
        return [source.token for source in sources.values()]
    source = sources.get(request.match_info.get("monitor") or influx.monitor_of(request))
    return [source.token] if source else []


def _bears(request: web.Request, token: SecretStr) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            given = b64decode(given).decode().partition(":")[2]  # The user's name does not matter.
        except ValueError:
            return False
    elif scheme.lower() not in ("bearer", "token"):
        return False
    expected = token.get_secret_value()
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
