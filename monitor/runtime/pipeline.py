"""A worker's work on the scoring thread: bytes to rows to scores."""

import json
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from typing import Self

from bsimon.monitor.batch import NO_ROWS, Batch, Rejection
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Alert, Output
from bsimon.monitor.errors import UserError
from bsimon.monitor.logs import RejectionLog
from bsimon.monitor.reading import Decoder
from bsimon.monitor.runtime.decoding import Decoded, decode_all
from bsimon.monitor.sources.base import Delivery, Position, Receipt
from bsimon.monitor.storage.base import Checkpoint, CheckpointHead
from bsimon.monitor.storage.blobs import BlobStore
from bsimon.monitor.storage.entries import Command, Input, Request, Tick
from bsimon.monitor.storage.settings import StoredSettings

log = logging.getLogger(__name__)

REMEMBERED_IDENTITIES = 100_000
FAILED = Receipt("failed", error="scoring failed; see the daemon's log")


class Pipeline:
    """Entries bring their own times, so the same ones always bring it to the same state."""

    def __init__(
        self, name: str, config: ScoringConfig, settings: StoredSettings, blobs: BlobStore | None
    ) -> None:
        """Loads the baseline, if there is one. Raises UserError."""
        self.name, self.config, self.settings = name, config, settings
        self.position: Position | None = None
        self.receipts: OrderedDict[str, Receipt] = OrderedDict()
        """By idempotency key. Any thread may look one up."""
        self.is_quiet = False
        """Set while recovery replays input whose notes were logged before."""
        self._decoder = Decoder(config.format, config.fields_to_read)
        self.engine = Engine(config, name, blobs=blobs, details=True)
        """Others may read it. It is changed only here."""
        self._rejections = RejectionLog(log, name)
        self._alerts: list[Alert] = []
        self._has_read = False
        self._now = 0.0

    @classmethod
    def of(cls, name: str, config: MonitorConfig, blobs: BlobStore | None) -> Self:
        return cls(name, config, StoredSettings.of(config), blobs)

    def save(self, sequence: int = 0) -> Checkpoint:
        saved, decoder = self.engine.save(), json.dumps(self._decoder.state())
        receipts, blobs = dict(self.receipts), sorted(saved.blobs)
        head = CheckpointHead(
            self._now, self.settings, decoder, self._has_read, self.position, receipts, blobs, sequence
        )
        return Checkpoint(head, saved.data)

    def load(self, checkpoint: Checkpoint | None, now: float) -> list[Alert]:
        """Go on after being down: from a checkpoint, whose settings may differ, or from its own state.

        Raises UserError.
        """
        if checkpoint is None:
            self.engine.resume(now)
            self._take(self.engine.ingest(NO_ROWS, now), now)
            return self._flush()
        head, before = checkpoint.head, checkpoint.head.settings
        self._take(self.engine.load(checkpoint.engine, now), now)
        self.receipts, self._has_read = OrderedDict(head.receipts), head.has_read
        # Input of which nothing could be read gets another chance under mended settings.
        if head.has_read or not self.settings.differ(before, "format", "fields"):
            self.position = head.position if before.source == self.settings.source else None
            self._restore_decoder(head.decoder, before)
        return self._flush()

    def decode(self, entry: Input) -> list[Decoded]:
        """It may run while earlier input is scored. Nothing may be saved until this is scored too."""
        return list(decode_all(self._decoder, entry.deliveries))

    def score(
        self, entry: Input, decoded: list[Decoded], baselines: float = math.inf
    ) -> tuple[list[tuple[Receipt, bool]], list[Alert]]:
        """Each delivery's receipt, and whether some of it waits: streams do, past so many `baselines`."""
        receipts: list[tuple[Receipt, bool]] = []
        waiting = self.engine.waiting
        waiting.quota = baselines
        for part in decoded:
            waited = waiting.rows + len(waiting.streams)
            receipt = self._ingest(part.content, part.deliveries, entry.now)
            must_wait = waiting.rows + len(waiting.streams) > waited
            for delivery in part.deliveries:
                self.position = delivery.advance(self.position)
                receipts.append((receipt, must_wait))
                if receipt.outcome == "scored":
                    self._remember(delivery, receipt)
        return receipts, self._flush()

    def catch_up(self, keys: Iterable[str], seconds: float) -> list[Alert]:
        """As many of these waiting streams as there is time for. No score depends on how many."""
        deadline = time.monotonic() + seconds
        for key in keys:
            try:
                self._take(self.engine.catch_up(key), self._now)
            except Exception:
                self._log_fault()
            if time.monotonic() >= deadline:
                break
        return self._flush()

    def execute(self, command: Command) -> list[Alert]:
        """Raises UserError, and then nothing has changed."""
        try:
            self._take(self.engine.act(command.perform, command.now), command.now)
        except UserError:
            raise
        except Exception:
            self._log_fault()
            raise UserError(FAILED.error) from None
        return self._flush()

    def tick(self, now: float) -> list[Alert]:
        try:
            self._take(self.engine.tick(now), now)
        except Exception:
            self._log_fault()
        self._rejections.tick(now)
        return self._flush()

    def replay(self, entry: Request | Tick) -> list[Alert]:
        if isinstance(entry, Tick):
            return self.tick(entry.now)
        if isinstance(entry, Input):
            # A journal of format 1 also holds the posts that were repeats.
            fresh: dict[str | int, Delivery] = {}
            for place, delivery in enumerate(entry.deliveries):
                if delivery.identity not in self.receipts:
                    fresh.setdefault(delivery.identity or place, delivery)
            entry = Input(entry.now, list(fresh.values()))
            return self.score(entry, self.decode(entry))[1]
        with suppress(UserError):  # It was refused then too.
            return self.execute(entry)
        return []

    def abandon(self, request: Request) -> None:
        """Get past input that ends the process, and keep its source from bringing it again."""
        deliveries = request.deliveries if isinstance(request, Input) else []
        for delivery in deliveries:
            self.position = delivery.advance(self.position)
            self._reject("internal_error", "scoring it ended the process", [delivery], request.now)
            if len(deliveries) == 1:
                self._remember(delivery, FAILED)
            if delivery.kind == "chunk":
                self._decoder.restart()

    def close(self) -> None:
        self._rejections.flush()

    def _restore_decoder(self, stored: str, before: StoredSettings) -> None:
        try:
            state = json.loads(stored)
            if self.settings.differ(before, "format", "fields"):
                # A file that is half read will not show its header again.
                keeps_header = self.position is not None or not self.settings.differ(before, "format")
                state = self._decoder.state() | ({"reader": state["reader"]} if keeps_header else {})
            self._decoder.restore(state)
        except (LookupError, TypeError, ValueError):
            log.warning("%s: the stored layout of its input does not fit, and is inferred anew", self.name)
            self._decoder = Decoder(self.config.format, self.config.fields_to_read)

    def _remember(self, delivery: Delivery, receipt: Receipt) -> None:
        if delivery.identity is not None:
            self.receipts[delivery.identity] = replace(receipt, checksum=delivery.checksum)
            if len(self.receipts) > REMEMBERED_IDENTITIES:
                self.receipts.popitem(last=False)

    def _ingest(self, batch: Batch | Exception, deliveries: Sequence[Delivery], now: float) -> Receipt:
        try:
            try:
                if isinstance(batch, Exception):
                    raise batch
                self._take(output := self.engine.ingest(batch, now), now)
            finally:
                if deliveries[0].kind == "end":
                    self._take(self.engine.end_recording(now), now)
        except UserError as error:
            self._reject("unreadable", str(error), deliveries, now)
            return Receipt("unreadable", error=str(error))
        except Exception:
            self._log_fault()
            self._reject("internal_error", "see the traceback in the log", deliveries, now)
            return FAILED
        rejections = tuple(astuple(rejection) for rejection in output.rejections)
        if batch.rejections and not len(batch):
            return Receipt("unreadable", 0, rejections, f"no record was read: {batch.rejections[0].example}")
        self._has_read |= len(batch) > 0
        return Receipt("scored", output.accepted, rejections)

    def _reject(self, reason: str, example: str, deliveries: Sequence[Delivery], now: float) -> None:
        """Input that gave no records at all is counted by its messages or lines."""
        count = sum(
            len(each.messages.payloads) if each.messages else each.data.count(b"\n") or 1
            for each in deliveries
        )
        self._take(
            self.engine.ingest(replace(NO_ROWS, rejections=(Rejection(reason, count, example),)), now), now
        )

    def _take(self, output: Output, now: float) -> None:
        self._alerts += output.alerts
        self._now = now
        if self.is_quiet:
            return
        for note in output.notes:
            log.info("%s: %s", self.name, note)
        for rejection in output.rejections:
            self._rejections.add(rejection, now)

    def _flush(self) -> list[Alert]:
        alerts, self._alerts = self._alerts, []
        return alerts

    def _log_fault(self) -> None:
        log.exception("%s: scoring failed; this is a fault in bsimon", self.name)
