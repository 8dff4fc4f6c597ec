"""`POST /ingest/MONITOR`."""

import asyncio
import hashlib
from contextlib import AsyncExitStack

from aiohttp import StreamReader, web

from bsimon.monitor.sources.base import Delivery, Receipt
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.web.common import DAEMON, answer, refuse

LARGE_AT_ONCE = 4
SMALL_BYTES = 1 << 20
SILENCE_SECONDS = 30.0
_STATUS = {"scored": 200, "unreadable": 400, "failed": 500, "refused": 503}


class Stopping(Exception):
    """The daemon stops before a body has come in whole."""


class Uploads:
    """The bodies that are coming in. Past `SMALL_BYTES`, one waits for its turn, which bounds memory."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(LARGE_AT_ONCE)
        self._open: set[StreamReader] = set()

    async def read(self, request: web.Request, limit: int, held: AsyncExitStack) -> bytes | None:
        """The decompressed body, or None as soon as it is over the limit. Its turn ends with `held`."""
        if (request.content_length or 0) > limit:
            return None
        self._open.add(request.content)
        held.callback(self._open.discard, request.content)
        parts: list[bytes] = []
        size = 0
        while part := await _next_part(request.content):
            if size + len(part) > limit:
                return None
            if size <= SMALL_BYTES < size + len(part):
                await held.enter_async_context(self._turns)
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    async def abandon(self, _: web.Application) -> None:
        """A stopping server reads no more, so these would only hold it up."""
        for body in self._open:
            if not body.is_eof():
                body.set_exception(Stopping())


async def _next_part(body: StreamReader) -> bytes:
    async with asyncio.timeout(SILENCE_SECONDS):
        return await body.readany()


UPLOADS = web.AppKey("uploads", Uploads)


async def ingest(request: web.Request) -> web.Response:
    """Answers once the rows are stored and scored."""
    name = request.match_info["monitor"]
    runner = request.app[DAEMON].runners.get(name)
    if runner is None:
        return refuse(404, f"no monitor is named {name!r}")
    source = runner.config.source
    if not isinstance(source, HttpSource):
        return refuse(404, f"the source of {name!r} is {source.type}, not http")
    if request.content_type.startswith("multipart/"):
        return refuse(415, "send the rows as the body, not as a form: curl --data-binary @FILE")

    async with AsyncExitStack() as held:
        try:
            body = await request.app[UPLOADS].read(request, source.max_body, held)
        except Stopping:
            return refuse(503, "the daemon is stopping; nothing was taken")
        except TimeoutError:
            return refuse(408, f"the body stopped coming for {SILENCE_SECONDS:.0f} s; nothing was taken")
        except (web.RequestPayloadError, ConnectionError):
            return refuse(400, "the body is cut short, or does not match its Content-Encoding")
        if body is None:
            return refuse(
                413, f"the body is over {source.max_body.human_readable()}; split it or raise max_body"
            )
        receipt = await runner.deliver(Delivery("document", body, identity=_identity(request)))
    return _report(await receipt)


def _identity(request: web.Request) -> str | None:
    key = request.headers.get("Idempotency-Key")
    return hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=16).hexdigest() if key else None


def _report(receipt: Receipt) -> web.Response:
    content = {
        "accepted": receipt.accepted,
        "rejected": sum(count for _, count, _ in receipt.rejections),
        "rejections": [{"reason": why, "count": n, "example": text} for why, n, text in receipt.rejections],
        **({"repeated": True} if receipt.repeated else {}),
        **({"error": receipt.error} if receipt.error else {}),
    }
    headers = {"Retry-After": "5"} if receipt.outcome == "refused" else None
    return answer(content, _STATUS[receipt.outcome], headers)
