"""Deliveries to batches: the half of a pipeline that may run ahead of the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any

from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.base import Delivery, Messages


@dataclass(frozen=True)
class Decoded:
    """What was made of one delivery, or of chunks or messages in a row."""

    deliveries: Sequence[Delivery]
    content: Batch | Exception


def decode_all(decoder: Decoder, deliveries: Sequence[Delivery]) -> Iterator[Decoded]:
    for (kind, _), group in groupby(deliveries, lambda each: (each.kind, _shape(each.messages))):
        run = list(group)
        if kind == "chunk":
            yield Decoded(run, _attempt(partial(decoder.feed, b"".join(chunk.data for chunk in run))))
        elif kind == "messages":
            yield Decoded(run, _attempt(partial(_messages, decoder, run)))
        elif kind == "document":
            yield from _documents(decoder, run)
        else:
            yield from (Decoded([each], _attempt(partial(_end_stream, decoder, each))) for each in run)


def _shape(messages: Messages | None) -> list[bool]:
    return [column is None for column in vars(messages).values()] if messages else []


def _messages(decoder: Decoder, run: list[Delivery]) -> Batch:
    columns = zip(*(vars(each.messages or Messages([])).values() for each in run), strict=True)
    joined: list[Any] = [None if parts[0] is None else list(chain(*parts)) for parts in columns]
    return decoder.messages(*joined)


def _documents(decoder: Decoder, run: list[Delivery]) -> Iterator[Decoded]:
    contents: list[Batch | Exception] = []
    while rest := run[len(contents) :]:
        try:
            for content in decoder.documents([document.data for document in rest]):
                contents.append(content)
        except Exception as error:
            contents.append(error)
    return (Decoded([document], content) for document, content in zip(run, contents, strict=True))


def _end_stream(decoder: Decoder, delivery: Delivery) -> Batch:
    try:
        return NO_ROWS if delivery.kind == "begin" else decoder.finish()
    finally:
        decoder.restart()


def _attempt(decode: Callable[[], Batch]) -> Batch | Exception:
    try:
        return decode()
    except Exception as error:
        return error
