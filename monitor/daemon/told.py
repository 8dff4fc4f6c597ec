"""Which alerts a notifier believes to stand, so that it hears of their end even if their monitor is gone."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from bsimon.monitor.engine.output import AlertKind
from bsimon.monitor.notify.notice import Notice
from bsimon.monitor.state.archive import replacing
from bsimon.monitor.state.directory import make_folder
from bsimon.monitor.threads import run_aside

log = logging.getLogger(__name__)

Standing = set[tuple[str, AlertKind]]
"""Streams, and kinds of alert."""


class _Stored(msgspec.Struct):
    format: Literal[1]
    standing: dict[str, Standing]
    withdrawn: set[str]


class Told:
    """A fault of its file is logged, and never keeps an alert from going out."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        stored = _Stored(1, {}, set())
        try:
            if path and path.exists():
                stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        except (OSError, ValueError) as error:
            log.error("cannot read %s, and begins it anew: %s", path, error)
        self.standing = stored.standing
        """By monitor."""
        self.withdrawn = stored.withdrawn
        """Monitors whose alerts were ended because they left."""

    async def note(self, notices: Iterable[Notice]) -> None:
        is_changed = False
        for notice in notices:
            standing = self.standing.setdefault(notice.monitor, set())
            (standing.add if notice.alert.firing else standing.discard)(
                (notice.alert.stream, notice.alert.kind)
            )
            is_changed = True
        if is_changed:
            await self.save()

    async def save(self) -> None:
        if path := self._path:
            data = msgspec.json.encode(_Stored(1, self.standing, self.withdrawn))
            try:
                await run_aside(lambda: _replace(path, data))
            except OSError as error:
                log.error("cannot write %s: %s", path, error.strerror)


def _replace(path: Path, data: bytes) -> None:
    make_folder(path.parent)
    with replacing(path) as file:
        file.write(data)
