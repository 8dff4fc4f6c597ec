"""What the journal records. A monitor's state follows from these alone, in their order."""

from typing import Any, Literal

import msgspec

from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.sources.base import Delivery

Word = Literal["done", "retried", "excused", "abandoned"]


class Input(msgspec.Struct, tag="input", frozen=True):
    """Deliveries that are scored together."""

    now: float
    deliveries: list[Delivery]


class Relearn(msgspec.Struct, tag="relearn", frozen=True):
    now: float
    keys: list[str] | None


class Tick(msgspec.Struct, tag="tick", frozen=True):
    """A look at the clock. Of several in a row that raise no alert, the last stands for all."""

    now: float


class Start(msgspec.Struct, tag="start", frozen=True):
    """The monitor started, or was reloaded with other settings. Orders not yet done come after it."""

    now: float
    settings: StoredSettings


class Taken(msgspec.Struct, tag="taken", frozen=True):
    """The last transition that each listener has."""

    sequences: dict[str, int]


class Mark(msgspec.Struct, tag="mark", frozen=True):
    """What became of an `Order`. Orders are carried out in turn, so this is also the end of those before."""

    word: Word
    number: int
    """The order's, in the journal."""


Order = Input | Relearn
"""Recorded before it is carried out. The other entries are recorded afterwards."""
Entry = Order | Tick | Start | Taken | Mark


def _plain(scalar: Any) -> Any:
    """NumPy's numbers as Python's."""
    return scalar.item()


encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode
