"""One monitor's folder in the state directory, and the faults of its disk."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bsimon.monitor.daemon.entries import Entry, Mark, Order, Word, decode_entry, encode
from bsimon.monitor.daemon.memory import Memory
from bsimon.monitor.daemon.status import Storage
from bsimon.monitor.state.checkpoints import Checkpoints
from bsimon.monitor.state.directory import make_folder, name_of
from bsimon.monitor.state.journal import Journal
from bsimon.monitor.state.vault import FolderVault, Vault

log = logging.getLogger(__name__)


class Keeper:
    """Without a folder it stores nothing, and everything succeeds.

    The plain methods block, and are for recovery. The coroutines use a thread of its own, and say whether
    they succeeded. Entries reach the journal in the order of the calls.
    """

    def __init__(self, name: str, folder: Path | None) -> None:
        self.folder = folder
        self.vault: Vault | None = FolderVault(folder / "vault") if folder else None
        self.storage = Storage()
        self.fault = ""
        """Why the journal could not be written when that was last tried."""
        self.journal_bytes = 0
        """Since the last checkpoint was begun."""
        self._name = name
        self._journal = Journal(folder) if folder else None
        self._checkpoints = Checkpoints(folder) if folder else None
        self._thread = ThreadPoolExecutor(1, "journal")
        self._covered = 0
        self._blobs: list[str] = []
        self._retrying: int | None = None

    @property
    def is_checkpointed(self) -> bool:
        return self._journal is None or self._journal.last == self._covered

    def latest(self) -> Memory | None:
        if self.folder:
            make_folder(self.folder / "vault")
        checkpoint = self._checkpoints.latest(self._damaged) if self._checkpoints else None
        if checkpoint is None:
            return None
        memory = Memory.of(checkpoint.pieces())
        self._covered, self._blobs = checkpoint.number, memory.head.blobs
        self.storage = replace(self.storage, checkpointed_at=memory.head.now)
        return memory

    def entries(self) -> Iterator[tuple[int, Entry]]:
        """Those after the `latest` checkpoint, with their numbers."""
        if self._journal:
            for record in self._journal.read(self._covered, self._damaged):
                self.journal_bytes += len(record)
                yield self._journal.last, decode_entry(record)

    def mark(self, word: Word, number: int) -> None:
        if self._journal:
            self._journal.add(encode(Mark(word, number)))
            self._attempt(self._journal.write)

    @contextmanager
    def retrying(self, number: int) -> Iterator[None]:
        """Count an attempt at an order, which stands against it if the process ends meanwhile."""
        self.mark("retried", number)
        self._retrying = number
        yield
        self._retrying = None
        self.mark("done", number)

    def excuse(self) -> None:
        """The process is about to end because it was asked to."""
        if (number := self._retrying) is not None:
            self.mark("excused", number)

    def set_aside(self, order: Order, number: int) -> None:
        assert self.folder
        path = self.folder / name_of("abandoned", number)
        self._attempt(partial(path.write_bytes, encode(order)))
        self._damaged(
            f"the process ended each time it scored some input, which is skipped and kept as {path}"
        )
        self.mark("abandoned", number)

    def add(self, entry: Entry) -> None:
        """What has happened already. It is written before anything later."""
        if self._journal:
            self._thread.submit(self._journal.add, encode(entry))

    async def write_ahead(self, order: Order) -> int | None:
        """Its number, or None if it could not be written."""
        number = 0

        def write(journal: Journal) -> None:
            nonlocal number
            record = encode(order)
            journal.write_ahead(record)
            self.journal_bytes += len(record)
            number = journal.last

        return number if await self._on_thread(write) else None

    async def write(self) -> bool:
        return await self._on_thread(Journal.write)

    async def sync(self) -> bool:
        is_synced = await self._on_thread(Journal.sync)
        if is_synced and self.fault:
            log.info("%s: the journal can be written again", self._name)
            self.fault = ""
        return is_synced

    async def cut(self) -> int:
        """End the journal's segment where a checkpoint will begin. Returns the last entry's number."""
        last = 0

        def end(journal: Journal) -> None:
            nonlocal last
            last, self.journal_bytes = journal.last, 0
            if not self.fault:
                journal.sync()
            journal.end_segment()

        await self._on_thread(end)
        return last

    def draft(self, memory: Memory, number: int) -> None:
        assert self._checkpoints
        self._checkpoints.draft(number, memory.pieces())

    async def seal(self, blobs: list[str], number: int) -> None:
        """Finish the checkpoint that was drafted, and delete what neither it nor the one before needs."""

        def write() -> None:
            assert self._journal
            assert self._checkpoints
            assert self.vault
            previous = self._checkpoints.seal(number)
            needed = {*self._blobs, *blobs}
            self._covered, self._blobs = number, blobs
            self._journal.discard(previous)
            self.vault.collect(needed)

        try:
            await asyncio.to_thread(write)
        except Exception as error:
            self.checkpoint_failed(error)
            return
        self.storage = replace(self.storage, checkpointed_at=time.time(), is_checkpoint_failing=False)

    def checkpoint_failed(self, error: Exception) -> None:
        if not self.storage.is_checkpoint_failing:
            message = "%s: cannot write a checkpoint in %s; the last one and the journal stand: %s"
            log.error(message, self._name, self.folder, error, exc_info=not isinstance(error, OSError))
        self.storage = replace(self.storage, is_checkpoint_failing=True, failures=self.storage.failures + 1)

    def close(self) -> None:
        if self._journal:
            self._thread.submit(self._journal.end_segment)
        self._thread.shutdown()

    async def _on_thread(self, job: Callable[[Journal], None]) -> bool:
        if self._journal is None:
            return True
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, job, self._journal)
        except OSError as error:
            self._failed(error)
            return False
        return True

    def _attempt(self, job: Callable[[], object]) -> None:
        try:
            job()
        except OSError as error:
            self._failed(error)

    def _failed(self, error: OSError) -> None:
        cause = error.strerror or str(error)
        if cause != self.fault:
            message = "%s: cannot write the journal in %s, and takes no rows until it can: %s"
            log.error(message, self._name, self.folder, cause)
        self.fault = cause
        self.storage = replace(self.storage, failures=self.storage.failures + 1)

    def _damaged(self, message: str) -> None:
        log.error("%s: %s", self._name, message)
        self.storage = replace(self.storage, damage=self.storage.damage + 1)
