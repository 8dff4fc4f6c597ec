"""Sending JSON, with a login."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import SplitResult

from bsimon.monitor.alerts.notifiers.base import TIMEOUT_SECONDS, Failure, Notifier, failure_of
from bsimon.monitor.config.endpoint import HttpEndpoint, describe_failure


class HttpNotifier(HttpEndpoint, Notifier):
    async def request(self, method: str, address: SplitResult, content: object) -> bytes:
        """Returns the answer to a GET. Raises Failure."""
        import aiohttp
        from yarl import URL

        # One that is escaped already goes as it is written, since a signature may cover it.
        url = URL(text := address.geturl(), encoded="%" in text and text.isascii())
        data = json.dumps(content, allow_nan=False).encode()
        body = None if content is None else aiohttp.BytesPayload(data, content_type="application/json")
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session,
                session.request(method, url, data=body, **self.request_options()) as answer,
            ):
                status, headers = answer.status, answer.headers
                reply = await answer.read() if method == "GET" else b""
        except (aiohttp.ClientError, OSError) as error:
            raise Failure(describe_failure(error, TIMEOUT_SECONDS)) from None
        if not 200 <= status < 300:
            raise failure_of(
                status, _seconds_to_wait(headers.get("Retry-After", ""), headers.get("Date", ""))
            )
        return reply


def _seconds_to_wait(retry_after: str, date: str) -> float:
    """`Retry-After` is seconds or a date. A date is by the receiver's clock, which `Date` shows."""
    if retry_after.isdecimal():
        return float(retry_after)
    until, now = _parse_date(retry_after), _parse_date(date) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0.0) if until else 0.0


def _parse_date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC)
    return None
