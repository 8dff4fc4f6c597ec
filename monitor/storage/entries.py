"""What the journal records. A worker's state follows from these alone, in their order."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from bsimon.monitor.engine.acting import Acting
from bsimon.monitor.sources.base import Delivery
from bsimon.monitor.storage.settings import StoredSettings


class Input(msgspec.Struct, tag="input", frozen=True):
    now: float
    deliveries: list[Delivery]


class _OnStreams(msgspec.Struct, frozen=True):
    now: float
    keys: list[str] | None
    """None is every stream."""


class Relearn(_OnStreams, tag="relearn", frozen=True):
    def perform(self, acting: Acting) -> None:
        acting.relearn(self.keys)


class RelearnFeature(_OnStreams, tag="relearn feature", frozen=True):
    feature: str

    def perform(self, acting: Acting) -> None:
        acting.relearn_feature(self.keys, self.feature)


class Acknowledge(_OnStreams, tag="acknowledge", frozen=True):
    id: str

    def perform(self, acting: Acting) -> None:
        acting.acknowledge(self.id)


class Accept(_OnStreams, tag="accept", frozen=True):
    id: str

    def perform(self, acting: Acting) -> None:
        acting.accept(self.id)


class Pause(_OnStreams, tag="pause", frozen=True):
    seconds: float
    """May be infinite."""

    def perform(self, acting: Acting) -> None:
        acting.pause(self.keys, self.seconds)


class Resume(_OnStreams, tag="resume", frozen=True):
    def perform(self, acting: Acting) -> None:
        acting.resume(self.keys)


class Undo(_OnStreams, tag="undo", frozen=True):
    def perform(self, acting: Acting) -> None:
        acting.undo(self.keys)


class Tick(msgspec.Struct, tag="tick", frozen=True):
    """A check for stale streams and ended pauses. Of a run that finds none, only the last is recorded."""

    now: float


class WorkerStart(msgspec.Struct, tag="start", frozen=True):
    """The worker started, or took other settings. Requests that are not yet done apply after it."""

    now: float
    settings: StoredSettings


class Mark(msgspec.Struct, tag="mark", frozen=True):
    """What became of the request with this number.

    done: it has been applied, in one batch with the requests since the last such mark. retried: recovery
    is about to apply it. excused: a stop signal ended that attempt. abandoned: it is skipped for good.
    """

    word: Literal["done", "retried", "excused", "abandoned"]
    number: int


class Delivered(msgspec.Struct, tag="taken", frozen=True):
    """Only in format 1: the sequence number of the last alert that each notifier had."""

    sequences: dict[str, int]


Command = Relearn | RelearnFeature | Acknowledge | Accept | Pause | Resume | Undo
"""What an operator asks for."""
Request = Input | Command
"""These are recorded before they are applied, and the other entries afterwards."""
Entry = Request | Tick | WorkerStart | Mark | Delivered

encode = msgspec.msgpack.Encoder(enc_hook=lambda numpy_scalar: numpy_scalar.item()).encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode


def merge(inputs: Sequence[Input]) -> Input:
    return Input(inputs[-1].now, [delivery for each in inputs for delivery in each.deliveries])
