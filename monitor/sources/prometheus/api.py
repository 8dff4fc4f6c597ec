"""The two requests that bsimon makes of Prometheus's HTTP API."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

import aiohttp
import msgspec

from bsimon.monitor.config.endpoint import describe_failure, describe_status
from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.threads import run_aside

Result = TypeVar("Result")

TIMEOUT_SECONDS = 130.0
"""Just past the two minutes after which Prometheus gives up by itself, and says so."""
ANSWER_BYTES = 64 << 20
_MAY_BE_TOO_MUCH = (400, 413, 422, 504)
_CLASH = re.compile("duplicate series|many-to-many|multiple matches for labels|same labelset")


class QueryError(Exception):
    """The message is fit for a user, and holds no secret."""


class Refused(QueryError):
    """A shorter span of time may get an answer."""


class Unusable(Refused):
    """The series that are stored for this time do not suit the query. To ask again will not change that."""


class RangeSeries(msgspec.Struct):
    metric: dict[str, str] = {}
    values: msgspec.Raw = msgspec.Raw(b"[]")
    """`[[SECONDS, "VALUE"], ...]`, left as text for Polars to decode. A native histogram has none."""

    def lines(self) -> bytes:
        """The values as CSV. Each line has its line end."""
        return (
            bytes(self.values)
            .translate(None, b'[" \t\r\n')
            .replace(b"],", b"\n")
            .replace(b"]]", b"\n")
            .rstrip(b"]")
        )


class _Sample(msgspec.Struct):
    value: tuple[float, str]


class _Data(msgspec.Struct, Generic[Result]):
    result: Result


class _Success(msgspec.Struct, Generic[Result]):
    data: _Data[Result]
    warnings: list[str] | None = None
    is_partial: bool = msgspec.field(name="isPartial", default=False)


class _Failure(msgspec.Struct):
    error: str
    kind: str = msgspec.field(name="errorType", default="")


class Api:
    """Its methods raise QueryError."""

    def __init__(self, source: PrometheusSource, session: aiohttp.ClientSession) -> None:
        self._source, self._session, self._options = source, session, source.request_options()

    async def newest_step(self) -> tuple[int, float]:
        """The last step whose samples have all arrived, and the seconds until the next is so too.

        It goes by the server's clock. Asked about its future, a server repeats its latest samples.
        """
        body = await self._post("query", {"query": "vector(1)"})
        (sample,) = _decode(body, _Success[tuple[_Sample]]).data.result
        steps, past = divmod(sample.value[0] - self._source.delay, self._source.step)
        return int(steps) * self._source.step, self._source.step - past

    async def series(self, query: str, first: int, last: int) -> list[RangeSeries]:
        """At each step from `first` to `last`, in seconds since the epoch."""
        form = {"query": query, "start": str(first), "end": str(last), "step": str(self._source.step)}
        body = await self._post("query_range", form)
        answer = await run_aside(lambda: _decode(body, _Success[list[RangeSeries]]))
        # Remarks on the query itself begin with "PromQL". Other warnings tell of a store that did not answer.
        gaps = [warning for warning in answer.warnings or () if not warning.startswith("PromQL")]
        if (gaps or answer.is_partial) and not self._source.accept_partial:
            why = f" ({_quoted(gaps[0])})" if gaps else ""
            raise QueryError(f"the answer may lack data{why}; `accept_partial` takes it all the same")
        return answer.data.result

    async def _post(self, endpoint: str, form: dict[str, str]) -> bytes:
        address = self._source.address
        path = f"{address.path.rstrip('/').removesuffix('/api/v1')}/api/v1/{endpoint}"
        url, body = address._replace(path=path).geturl(), bytearray()
        try:
            async with self._session.post(url, data=form, **self._options) as answer:
                async for part in answer.content.iter_any():
                    body += part
                    if len(body) > ANSWER_BYTES:
                        raise Refused(f"the answer is over {ANSWER_BYTES >> 20} MiB; ask for fewer series")
        except (aiohttp.ClientError, OSError) as error:
            kind = Refused if isinstance(error, TimeoutError) else QueryError
            raise kind(describe_failure(error, TIMEOUT_SECONDS)) from None
        if answer.status != 200:
            raise _error_of(answer.status, bytes(body))
        return bytes(body)


@asynccontextmanager
async def connect(source: PrometheusSource) -> AsyncIterator[Api]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session:
        yield Api(source, session)


def _decode(body: bytes, shape: type[Result]) -> Result:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise QueryError("the answer is not that of Prometheus's API; check `url`") from None


def _error_of(status: int, body: bytes) -> QueryError:
    """Only the API's own words about a query are passed on. Those of a proxy may quote the login."""
    try:
        failure = _decode(body, _Failure)
    except QueryError:
        failure = _Failure("")
    if status not in _MAY_BE_TOO_MUCH and failure.kind != "timeout":
        return QueryError(describe_status(status))
    kind = Unusable if _CLASH.search(failure.error) else Refused
    return kind(_quoted(failure.error) if failure.kind else describe_status(status))


def _quoted(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:300])
