"""Deliveries to batches: the half of a pipeline that may run ahead of the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.base import Delivery, Messages


@dataclass(frozen=True)
class Decoded:
    """What was made of one delivery, or of chunks in a row."""

    deliveries: Sequence[Delivery]
    content: Batch | Exception | None
    """None if a document of the same identity has been decoded before."""


def decode_all(decoder: Decoder, deliveries: Sequence[Delivery], known: set[str]) -> Iterator[Decoded]:
    """`known` has the identities of earlier documents, and gains those of these."""
    for kind, group in groupby(deliveries, lambda delivery: delivery.kind):
        run = list(group)
        if kind == "chunk":
            yield Decoded(run, _attempt(partial(decoder.feed, b"".join(chunk.data for chunk in run))))
        elif kind == "document":
            yield from _documents(decoder, run, known)
        else:
            yield from (Decoded([each], _attempt(partial(_decode, decoder, each))) for each in run)


def _documents(decoder: Decoder, run: list[Delivery], known: set[str]) -> Iterator[Decoded]:
    fresh = []
    for place, document in enumerate(run):
        if document.identity not in known:
            fresh.append(place)
        if document.identity is not None:
            known.add(document.identity)
    contents: dict[int, Batch | Exception] = {}
    while rest := fresh[len(contents) :]:
        try:
            for place, content in zip(rest, decoder.documents([run[at].data for at in rest]), strict=True):
                contents[place] = content
        except Exception as error:
            contents[fresh[len(contents)]] = error
    return (Decoded([document], contents.get(place)) for place, document in enumerate(run))


def _attempt(decode: Callable[[], Batch]) -> Batch | Exception:
    try:
        return decode()
    except Exception as error:
        return error


def _decode(decoder: Decoder, delivery: Delivery) -> Batch:
    if delivery.kind == "messages":
        given = delivery.messages or Messages([])
        return decoder.messages(given.payloads, given.keys, given.features, given.times)
    try:
        return NO_ROWS if delivery.kind == "begin" else decoder.finish()
    finally:
        decoder.restart()
