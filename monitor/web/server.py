"""The routes, and the socket that they are served on."""

import asyncio
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client.exposition import gzip_accepted

from bsimon.monitor.config.values import Address, is_loopback
from bsimon.monitor.metrics import render
from bsimon.monitor.page.orders import Orders
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.web import actions, api, control, incidents, influx, ingest, page
from bsimon.monitor.web.common import DAEMON
from bsimon.monitor.web.guard import guard, may_see_readings
from bsimon.monitor.web.tls import Certificates

log = logging.getLogger(__name__)

DRAIN_SECONDS = 30.0
_WRITE_BYTES = 1 << 20


async def metrics(request: web.Request) -> web.StreamResponse:
    daemon, accept = request.app[DAEMON], request.headers.get("Accept", "")
    with_readings = may_see_readings(request, daemon.config)
    pieces, content_type = render(daemon.statuses(), accept, daemon.is_reload_successful, with_readings)
    response = web.StreamResponse(headers={"Content-Type": content_type})
    if gzip_accepted(request.headers.get("Accept-Encoding", "")):
        pieces, response.headers["Content-Encoding"] = _gzipped(pieces), "gzip"
    with suppress(ConnectionError):
        await response.prepare(request)
        while request.method == "GET" and (some := await asyncio.to_thread(_some, pieces)):
            await response.write(some)
    return response


def _gzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _some(pieces: Iterator[bytes]) -> bytearray:
    """Enough to be worth a turn of the thread, or the rest."""
    taken = bytearray()
    while len(taken) < _WRITE_BYTES and (piece := next(pieces, None)) is not None:
        taken += piece
    return taken


async def healthy(request: web.Request) -> web.Response:
    if request.app[DAEMON].is_healthy:
        return web.Response(text="Healthy.\n")
    return web.Response(text="The scoring loop has stopped.\n", status=503)


async def ready(request: web.Request) -> web.Response:
    if request.app[DAEMON].is_ready:
        return web.Response(text="Ready.\n")
    return web.Response(text="Not ready.\n", status=503)


ROUTES = (
    *page.ROUTES,
    web.get("/metrics", metrics),
    web.get("/-/healthy", healthy),
    web.get("/-/ready", ready),
    web.post("/-/reload", control.reload),
    *actions.ROUTES,
    web.post("/ingest/{monitor}", ingest.ingest),
    *influx.ROUTES,
    web.get("/api/v1/streams", api.streams),
    web.get("/api/v1/alerts", api.alerts),
    web.get("/api/v1/incidents", incidents.listing),
    web.get("/api/v1/incidents/{id}", incidents.one),
)


class Server:
    def __init__(self, daemon: Daemon) -> None:
        app = web.Application(middlewares=[guard])
        app[DAEMON], app[page.ORDERS] = daemon, Orders()
        app[ingest.UPLOADS] = uploads = ingest.Uploads()
        app.on_shutdown.append(uploads.abandon)
        app.add_routes(ROUTES)
        log.addFilter(_is_our_fault)
        self._config = daemon.config
        self._certificates = Certificates(daemon.config.tls) if daemon.config.tls else None
        if self._certificates:
            daemon.reload_hooks.append(self._certificates.renew)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=log,
            shutdown_timeout=DRAIN_SECONDS,
            read_bufsize=ingest.SMALL_BYTES // 2,
        )

    async def start(self) -> str:
        """Listen, and return the page's address. Raises OSError with a message fit for a user."""
        listen = self._config.listen
        context = self._certificates.context if self._certificates else None
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, listen.host or None, listen.port, ssl_context=context).start()
        except OSError as error:
            await self._runner.cleanup()
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OSError(
                f"cannot listen on {listen}: {cause}. Choose another address with --listen."
            ) from None
        if self._config.token is None and not is_loopback(listen.host):
            log.warning(
                "listening beyond loopback without a `token`: anyone can read the page and its readings, "
                "and only a source with a token takes rows"
            )
        host = "127.0.0.1" if listen.host in ("", "0.0.0.0") else listen.host
        return f"{'https' if context else 'http'}://{Address(host, self._runner.addresses[0][1])}/"

    async def stop(self) -> None:
        """Refuse new connections, and answer the requests that are under way."""
        await self._runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400. aiohttp would also log a traceback that may quote a token."""
    theirs = (HttpProcessingError, web.RequestPayloadError, ingest.Stopping)
    return not (record.exc_info and isinstance(record.exc_info[1], theirs))
