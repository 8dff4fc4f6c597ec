"""`POST /ingest/MONITOR`."""

import asyncio
import hashlib
import re
from contextlib import AsyncExitStack
from tempfile import TemporaryFile

from aiohttp import StreamReader, web

from bsimon.monitor.sources.base import Delivery, Receipt
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.web.common import DAEMON, answer, refuse

SMALL_BYTES = 1 << 20
MOST_HELD_BYTES = 256 << 20
SILENCE_SECONDS = 30.0
PATIENCE_SECONDS = 1.5
"""Senders give up after a few seconds, and would send the rows again."""
LONGEST_PATIENCE_SECONDS = 600
_STATUS = {"scored": 200, "stored": 202, "unreadable": 400, "conflict": 422, "failed": 500, "refused": 503}


class Stopping(Exception):
    """The daemon stops before a body has come in whole."""


class Uploads:
    """The bodies that are coming in. Memory is bounded, and yet no upload waits for another's sender."""

    def __init__(self) -> None:
        self._open: dict[StreamReader, int] = {}
        """The bytes of each that are in memory."""
        self._loading = asyncio.Lock()

    async def read(self, request: web.Request, limit: int, held: AsyncExitStack) -> bytes | None:
        """The decompressed body, or None as soon as it is over the limit. It counts until `held` ends."""
        if (request.content_length or 0) > limit:
            return None
        content, parts, size = request.content, list[bytes](), 0
        self._open[content] = 0
        held.callback(self._open.pop, content)
        while part := await _next_part(content):
            parts.append(part)
            self._open[content] = size = size + len(part)
            if size > limit:
                return None
            if size > SMALL_BYTES and sum(self._open.values()) > MOST_HELD_BYTES:
                return await self._read_through_file(content, parts, limit, held)
        return b"".join(parts)

    async def _read_through_file(
        self, content: StreamReader, parts: list[bytes], limit: int, held: AsyncExitStack
    ) -> bytes | None:
        """Such bodies come back into memory one at a time."""
        with TemporaryFile() as file:
            await asyncio.to_thread(file.writelines, parts)
            parts.clear()
            self._open[content] = 0
            while part := await _next_part(content):
                if file.tell() + len(part) > limit:
                    return None
                file.write(part)
            file.seek(0)
            await held.enter_async_context(self._loading)
            return await asyncio.to_thread(file.read)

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
    """Answers once the rows are stored and scored, or if scoring takes long, once they are stored."""
    outcome = await receive(request, request.match_info["monitor"])
    return _report(outcome) if isinstance(outcome, Receipt) else outcome


async def receive(request: web.Request, name: str, preface: bytes = b"") -> Receipt | web.Response:
    """Hands the body to a monitor, or refuses it."""
    monitor = request.app[DAEMON].monitors.get(name)
    if monitor is None:
        return refuse(404, f"no monitor is named {name!r}")
    source = monitor.config.source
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
        except OSError as error:
            return refuse(503, f"no room for the body ({error.strerror}); nothing was taken")
        if body is None:
            return refuse(
                413, f"the body is over {source.max_body.human_readable()}; split it or raise max_body"
            )
        delivery = Delivery("document", preface + body, identity=_identity(request))
        return await monitor.workers[0].ingress.post(delivery, _patience(request))


def _patience(request: web.Request) -> float:
    """A sender may ask for more or less with `Prefer: wait=SECONDS`, as in RFC 7240."""
    asked = re.search(r"\bwait\s*=\s*([0-9]{1,9})\b", request.headers.get("Prefer", ""), re.IGNORECASE)
    return min(int(asked[1]), LONGEST_PATIENCE_SECONDS) if asked else PATIENCE_SECONDS


def _identity(request: web.Request) -> str | None:
    key = request.headers.get("Idempotency-Key")
    return hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=16).hexdigest() if key else None


def _report(receipt: Receipt) -> web.Response:
    counts = {
        "accepted": receipt.accepted,
        "rejected": sum(count for _, count, _ in receipt.rejections),
        "rejections": [{"reason": why, "count": n, "example": text} for why, n, text in receipt.rejections],
    }
    content = {
        **({"stored": True} if receipt.outcome == "stored" else counts),
        **({"repeated": True} if receipt.repeated else {}),
        **({"error": receipt.error} if receipt.error else {}),
    }
    headers = {"Retry-After": "5"} if receipt.outcome == "refused" else None
    return answer(content, _STATUS[receipt.outcome], headers)
