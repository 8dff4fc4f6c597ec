"""A source read in a thread of this process, into a real decoder. It starts faster than a daemon."""

import asyncio
import threading
from contextlib import suppress

import numpy as np

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.base import Receipt
from tests.support.decoding import labels
from tests.support.programs import wait_for


class Reading:
    """It is the source's `Inlet`."""

    def __init__(self, source, position=None, name="pumps", **settings):
        self.config = MonitorConfig.model_validate({"name": name, "source": source, **settings})
        self.position = position
        self.reports = [(False, "")]
        self.payloads = []
        self.saturated_seconds = 0.0
        self._decoder = Decoder(self.config.format, self.config.fields)
        self._batches = []
        self._withheld = None
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._read())
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    @property
    def rows(self):
        """The rows so far. The source goes on, so take them once where two of their columns are compared."""
        batches = self._batches.copy()
        return Batch.join(batches) if any(batches) else []

    @property
    def keys(self):
        return labels(self.rows.keys)

    def column(self, name):
        rows = self.rows
        return np.asarray(rows.values[:, rows.features.index(name)]).tolist()

    def wait_for_rows(self, count):
        wait_for(lambda: sum(map(len, self._batches)) >= count, f"{count} rows")
        return self

    def wait_until_up(self):
        wait_for(lambda: self.reports[-1][0], "the source to be up")
        return self

    def wait_until_down(self, words=""):
        wait_for(lambda: not self.reports[-1][0] and words in self.reports[-1][1], f"down with {words!r}")
        return self

    def withhold_receipts(self):
        self._withheld = []

    def release_receipts(self, outcome="scored"):
        def release():
            withheld, self._withheld = self._withheld, None
            for receipt in withheld:
                receipt.set_result(Receipt(outcome))

        self._loop.call_soon_threadsafe(release)

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()

    async def deliver(self, delivery):
        self.position = delivery.advance(self.position)
        if own := delivery.messages:
            self.payloads += own.payloads
            self._batches.append(self._decoder.messages(own.payloads, own.keys, own.features, own.times))
        receipt = self._loop.create_future()
        if self._withheld is None:
            receipt.set_result(Receipt())
        else:
            self._withheld.append(receipt)
        return receipt

    def report(self, up, detail):
        if (up, detail) != self.reports[-1]:
            print(up, detail)
            self.reports.append((up, detail))

    async def _read(self):
        while True:
            try:
                await self.config.source.read(self)
            except Exception as error:
                self.report(False, str(error))
            await asyncio.sleep(0.1)

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(asyncio.CancelledError):
            runner.get_loop().run_until_complete(self._task)
