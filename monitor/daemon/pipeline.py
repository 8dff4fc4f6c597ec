"""One monitor's work on the scoring thread: bytes to rows to scores."""

import json
import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace

from bsimon.monitor.batch import NO_ROWS, Batch, Rejection
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.daemon.decoding import Decoded, decode_all
from bsimon.monitor.daemon.entries import Input, Order, Relearn, Tick
from bsimon.monitor.daemon.memory import Head, Memory
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Alert, Output, Snapshot
from bsimon.monitor.errors import UserError
from bsimon.monitor.logs import RejectionLog
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.base import Delivery, Position, Receipt
from bsimon.monitor.state.vault import Vault

log = logging.getLogger(__name__)

REMEMBERED_IDENTITIES = 100_000
FAILED = Receipt("failed", error="scoring failed; see the daemon's log")


@dataclass(frozen=True)
class Round:
    """What came of one entry."""

    receipts: list[Receipt] = field(default_factory=list)
    """One for each delivery."""
    alerts: list[Alert] = field(default_factory=list)


class Pipeline:
    """Has no clock and no source of its own, so the same entries always bring it to the same state."""

    def __init__(
        self,
        name: str,
        config: ScoringConfig,
        settings: StoredSettings,
        vault: Vault | None,
    ) -> None:
        """Loads the baseline, if there is one. Raises UserError."""
        self.settings = settings
        self.position: Position | None = None
        self.is_quiet = False
        """While it repeats what was logged before."""
        self._name, self._config = name, config
        self._decoder = Decoder(config.format, config.fields_to_read)
        self._engine = Engine(config, name, vault=vault, details=True)
        self._rejections = RejectionLog(log, name)
        self._receipts: OrderedDict[str, Receipt] = OrderedDict()
        self._unanswered: set[str] = set()
        """The identities that are decoded and not yet scored."""
        self._alerts: list[Alert] = []
        self._has_read = False
        self._now = 0.0

    def detail(self, key: str) -> StreamDetail | None:
        return self._engine.detail(key)

    def save(self) -> Memory:
        saved = self._engine.save()
        decoder = json.dumps(self._decoder.state())
        receipts, blobs = dict(self._receipts), sorted(saved.blobs)
        head = Head(self._now, self.settings, decoder, self._has_read, self.position, receipts, blobs)
        return Memory(head, saved.data)

    def load(self, memory: Memory | None, now: float) -> Round:
        """Carry on after a time of being down: from its own state, or from that of another pipeline.

        The other's settings may differ. Raises UserError.
        """
        if memory is None:
            self._engine.resume(now)
            self._take(self._engine.ingest(NO_ROWS, now), now)
            return self._round([])
        head, before = memory.head, memory.head.settings
        self._take(self._engine.load(memory.engine, now), now)
        self._receipts, self._has_read = OrderedDict(head.receipts), head.has_read
        # Input of which nothing could be read gets another chance under mended settings.
        if head.has_read or not self.settings.differ(before, "format", "fields"):
            self.position = head.position if before.source == self.settings.source else None
            self._restore_decoder(head.decoder, before)
        return self._round([])

    def may_repeat(self, entry: Input) -> bool:
        """If not, it may be decoded while earlier input is scored, on another thread."""
        return any(each in self._unanswered or each in self._receipts for each in _identities(entry))

    def decode(self, entry: Input) -> list[Decoded]:
        """The first half of `apply`. Nothing may be saved between the two."""
        identities = _identities(entry)
        self._unanswered.update(identities)
        known = {each for each in identities if each in self._receipts}
        return list(decode_all(self._decoder, entry.deliveries, known))

    def apply(self, entry: Order | Tick, decoded: list[Decoded] | None = None) -> Round:
        """Anything but input has a receipt only if it failed."""
        receipts: list[Receipt] = []
        count = len(entry.deliveries) if isinstance(entry, Input) else 1
        try:
            if isinstance(entry, Input):
                receipts = self._score_all(entry, decoded or self.decode(entry))
            elif isinstance(entry, Relearn):
                self._take(self._engine.relearn(entry.keys, entry.now), entry.now)
            else:
                self._take(self._engine.tick(entry.now), entry.now)
                self._rejections.tick(entry.now)
        except UserError as error:
            receipts = [Receipt("failed", error=str(error))] * count
        except Exception:
            log.exception("%s: scoring failed; this is a fault in bsimon", self._name)
            receipts = [FAILED] * count
        return self._round(receipts)

    def abandon(self, entry: Order) -> Round:
        """Get past input that takes the process down, and keep its source from bringing it again."""
        deliveries = entry.deliveries if isinstance(entry, Input) else []
        for delivery in deliveries:
            self.position = delivery.advance(self.position)
            self._reject("internal_error", "scoring it ended the process", _records(delivery), entry.now)
            if delivery.identity is not None and len(deliveries) == 1:
                self._remember(delivery.identity, FAILED)
            if delivery.kind == "chunk":
                self._decoder.restart()
        return self._round([])

    def snapshot(self, now: float) -> Snapshot:
        return self._engine.snapshot(now)

    def close(self) -> None:
        self._rejections.flush()

    def _round(self, receipts: list[Receipt]) -> Round:
        alerts, self._alerts = self._alerts, []
        return Round(receipts, alerts)

    def _restore_decoder(self, stored: str, before: StoredSettings) -> None:
        try:
            state = json.loads(stored)
            if self.settings.differ(before, "format", "fields"):
                # A file that is half read will not show its header again.
                keeps_header = self.position is not None or not self.settings.differ(before, "format")
                state = self._decoder.state() | ({"reader": state["reader"]} if keeps_header else {})
            self._decoder.restore(state)
        except (LookupError, TypeError, ValueError):
            log.warning("%s: the stored layout of its input does not fit, and is inferred anew", self._name)
            self._decoder = Decoder(self._config.format, self._config.fields_to_read)

    def _score_all(self, entry: Input, decoded: list[Decoded]) -> list[Receipt]:
        for delivery in entry.deliveries:
            self.position = delivery.advance(self.position)
        receipts: list[Receipt] = []
        identities = _identities(entry)
        answers = {each: self._receipts[each] for each in identities if each in self._receipts}
        try:
            for part in decoded:
                receipts += [self._answer(part, answers, entry.now)] * len(part.deliveries)
        finally:
            self._unanswered.difference_update(identities)
        return receipts

    def _answer(self, part: Decoded, answers: dict[str, Receipt], now: float) -> Receipt:
        """`answers` are by identity, and this one joins them."""
        identity = part.deliveries[0].identity
        if part.content is None:
            assert identity is not None
            return replace(answers[identity], repeated=True)
        receipt = self._score(part.content, part.deliveries, now)
        if identity is not None:
            answers[identity] = receipt
            if receipt.outcome == "scored":
                self._remember(identity, receipt)
        if part.deliveries[0].kind == "end":
            self._take(self._engine.end_recording(now), now)
        return receipt

    def _remember(self, identity: str, receipt: Receipt) -> None:
        self._receipts[identity] = receipt
        if len(self._receipts) > REMEMBERED_IDENTITIES:
            self._receipts.popitem(last=False)

    def _score(self, batch: Batch | Exception, deliveries: Sequence[Delivery], now: float) -> Receipt:
        try:
            if isinstance(batch, Exception):
                raise batch
            output = self._engine.ingest(batch, now)
        except UserError as error:
            self._reject("unreadable", str(error), sum(map(_records, deliveries)), now)
            return Receipt("unreadable", error=str(error))
        except Exception:
            log.exception("%s: scoring failed; this is a fault in bsimon", self._name)
            self._reject(
                "internal_error", "see the traceback in the log", sum(map(_records, deliveries)), now
            )
            return FAILED
        self._take(output, now)
        rejections = tuple(astuple(rejection) for rejection in output.rejections)
        if batch.rejections and not len(batch):
            return Receipt("unreadable", 0, rejections, f"no record was read: {batch.rejections[0].example}")
        self._has_read |= len(batch) > 0
        return Receipt("scored", output.accepted, rejections)

    def _reject(self, reason: str, example: str, count: int, now: float) -> None:
        nothing = replace(NO_ROWS, rejections=(Rejection(reason, count, example),))
        self._take(self._engine.ingest(nothing, now), now)

    def _take(self, output: Output, now: float) -> None:
        self._alerts += output.alerts
        self._now = now
        if self.is_quiet:
            return
        for note in output.notes:
            log.info("%s: %s", self._name, note)
        for rejection in output.rejections:
            self._rejections.add(rejection, now)


def _identities(entry: Input) -> list[str]:
    return [each.identity for each in entry.deliveries if each.identity is not None]


def _records(delivery: Delivery) -> int:
    """Input that gave no records at all is counted by its messages or lines."""
    return len(delivery.messages.payloads) if delivery.messages else max(1, delivery.data.count(b"\n"))
