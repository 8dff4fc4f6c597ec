"""`POST /ingest/MONITOR`."""

import asyncio
import hashlib
from contextlib import AsyncExitStack

from aiohttp import web

from monitor.sources.base import Delivery, Receipt
from monitor.sources.http import HttpSource
from monitor.web.common import DAEMON, answer, refuse

LARGE_BODIES = web.AppKey("large_bodies", asyncio.Semaphore)
"""Bounds memory: past `SMALL_BYTES`, a request waits for its turn before more of it is read."""
LARGE_AT_ONCE = 4
SMALL_BYTES = 1 << 20
SILENCE_SECONDS = 30.0
_STATUS = {"scored": 200, "unreadable": 400, "failed": 500}


async def ingest(request: web.Request) -> web.Response:
    """Answers once the rows are scored."""
    name = request.match_info["monitor"]
    runner = request.app[DAEMON].runners.get(name)
    if runner is None:
        return refuse(404, f"no monitor is named {name!r}")
    source = runner.config.source
    if not isinstance(source, HttpSource):
        return refuse(404, f"the source of {name!r} is {source.type}, not http")
    if request.content_type.startswith("multipart/"):
        return refuse(415, "send the rows as the body, not as a form: curl --data-binary @FILE")

    async with AsyncExitStack() as turn:
        try:
            body = await _read_body(request, source.max_body, turn)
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


async def _read_body(request: web.Request, limit: int, turn: AsyncExitStack) -> bytes | None:
    """The decompressed body, or None as soon as it is known to be over the limit."""
    if (request.content_length or 0) > limit:
        return None
    parts: list[bytes] = []
    size = 0
    while True:
        async with asyncio.timeout(SILENCE_SECONDS):
            part = await request.content.readany()
        if not part:
            return b"".join(parts)
        if size + len(part) > limit:
            return None
        if size <= SMALL_BYTES < size + len(part):
            await turn.enter_async_context(request.app[LARGE_BODIES])
        parts.append(part)
        size += len(part)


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
    return answer(content, _STATUS[receipt.outcome])
