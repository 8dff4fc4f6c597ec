"""One monitor's work on the scoring thread: bytes to rows to scores."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import groupby

from monitor.batch import NO_ROWS, Batch, Rejection
from monitor.config.service import MonitorConfig
from monitor.engine.engine import Engine
from monitor.engine.output import Alert, Output, Snapshot
from monitor.errors import UserError
from monitor.formats import Decoder
from monitor.logs import RejectionLog
from monitor.sources.base import Delivery, Messages, Receipt

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
REMEMBERED_IDENTITIES = 100_000


@dataclass(frozen=True)
class Round:
    """What came of the deliveries that were waiting."""

    receipts: list[Receipt]
    """One for each delivery."""
    alerts: list[Alert]
    snapshot: Snapshot | None
    """None if nothing has changed."""


class Pipeline:
    def __init__(self, config: MonitorConfig, now: float) -> None:
        """Loads the baseline, if there is one. Raises UserError."""
        self._name = config.name
        self._decoder = Decoder(config.format, config.fields)
        self._engine = Engine(config, config.name)
        self._rejections = RejectionLog(log, config.name)
        self._receipts: OrderedDict[str, Receipt] = OrderedDict()
        self._alerts: list[Alert] = []
        self._ticked_at = now
        self._take(self._engine.tick(now), now)

    def process(self, deliveries: Sequence[Delivery], now: float) -> Round:
        receipts: list[Receipt] = []
        for kind, run in groupby(deliveries, lambda delivery: delivery.kind):
            if kind == "chunk":
                chunks = [delivery.data for delivery in run]
                receipts += [self._score_chunk(b"".join(chunks), now)] * len(chunks)
            elif kind == "document":
                receipts += [self._score_document(delivery, now) for delivery in run]
            elif kind == "messages":
                receipts += [self._score_messages(delivery.messages, now) for delivery in run]
            else:
                receipts += [self._score(self._end_stream, now) for _ in run]
            if kind == "end":
                self._take(self._engine.end_recording(now), now)
        if not deliveries or abs(now - self._ticked_at) >= TICK_SECONDS:
            self._ticked_at = now
            self._take(self._engine.tick(now), now)
            self._rejections.tick(now)
        alerts, self._alerts = self._alerts, []
        return Round(receipts, alerts, self.snapshot(now) if deliveries or alerts else None)

    def snapshot(self, now: float) -> Snapshot:
        return self._engine.snapshot(now)

    def close(self) -> None:
        self._rejections.flush()

    def _end_stream(self) -> Batch:
        try:
            return self._decoder.finish()
        finally:
            self._decoder.restart()

    def _score_chunk(self, data: bytes, now: float) -> Receipt:
        return self._score(partial(self._decoder.feed, data), now, data)

    def _score_messages(self, messages: Messages | None, now: float) -> Receipt:
        if messages is None:
            return Receipt()
        parts = (messages.payloads, messages.keys, messages.features, messages.times)
        return self._score(partial(self._decoder.messages, *parts), now, b"\n" * len(messages.payloads))

    def _score_document(self, delivery: Delivery, now: float) -> Receipt:
        if delivery.identity is not None and delivery.identity in self._receipts:
            return replace(self._receipts[delivery.identity], repeated=True)
        receipt = self._score(partial(self._decoder.document, delivery.data), now, delivery.data)
        if delivery.identity is not None and receipt.outcome == "scored":
            self._receipts[delivery.identity] = receipt
            if len(self._receipts) > REMEMBERED_IDENTITIES:
                self._receipts.popitem(last=False)
        return receipt

    def _score(self, decode: Callable[[], Batch], now: float, data: bytes = b"") -> Receipt:
        try:
            batch = decode()
            output = self._engine.ingest(batch, now)
        except UserError as error:
            self._reject("unreadable", str(error), data, now)
            return Receipt("unreadable", error=str(error))
        except Exception:
            log.exception("%s: scoring failed; this is a fault in bsimon", self._name)
            self._reject("internal_error", "see the traceback in the log", data, now)
            return Receipt("failed", error="scoring failed; see the daemon's log")
        self._take(output, now)
        rejections = tuple(astuple(rejection) for rejection in output.rejections)
        if batch.rejections and not len(batch):
            return Receipt("unreadable", 0, rejections, f"no record was read: {batch.rejections[0].example}")
        return Receipt("scored", output.accepted, rejections)

    def _reject(self, reason: str, example: str, data: bytes, now: float) -> None:
        """Input that gave no records at all is counted by its lines."""
        lines = max(1, data.count(b"\n"))
        nothing = replace(NO_ROWS, rejections=(Rejection(reason, lines, example),))
        self._take(self._engine.ingest(nothing, now), now)

    def _take(self, output: Output, now: float) -> None:
        for note in output.notes:
            log.info("%s: %s", self._name, note)
        for rejection in output.rejections:
            self._rejections.add(rejection, now)
        self._alerts += output.alerts
