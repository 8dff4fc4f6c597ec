"""The daemon in this process. A copy of its folder, taken while it runs, is what kill -9 would leave."""

import asyncio
import shutil
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from bsimon.monitor.config.load import load_config
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.sources.base import Delivery
from tests.support.crashes import incident
from tests.support.programs import PATIENCE_SECONDS, wait_for
from tests.support.readings import monitor_yaml

TABLE = incident()
PUMPS = "monitors:\n" + monitor_yaml()
SELDOM = "checkpoint_every: 1d\n"
"""At the top of a config, this leaves all to the journal, even if compiling takes minutes."""


@asynccontextmanager
async def running(folder, config=None):
    path = folder / "config.yaml"
    if config:
        folder.mkdir(exist_ok=True)
        path.write_text(config)
    daemon = Daemon(load_config(path), lambda: load_config(path))
    try:
        await daemon.start()
        yield daemon
    finally:
        await daemon.stop()


def copy_as_if_killed(folder, copy):
    """The daemon's threads write meanwhile, so it is copied again until nothing has changed in between."""

    def files():
        return {path: (path.stat().st_ino, path.stat().st_size) for path in folder.rglob("*")}

    def is_copied():
        shutil.rmtree(copy, ignore_errors=True)
        with suppress(FileNotFoundError, shutil.Error):
            before = files()
            shutil.copytree(folder, copy)
            return files() == before

    wait_for(is_copied, "a moment without writes")


def worker(daemon, monitor="pumps"):
    return daemon.monitors[monitor].workers[0]


async def post(daemon, rows, monitor="pumps", key=None, patience=PATIENCE_SECONDS):
    delivery = Delivery("document", rows.write_csv().encode(), identity=key)
    return await worker(daemon, monitor).ingress.post(delivery, patience)


def snapshot(daemon, monitor="pumps"):
    return daemon.monitors[monitor].status().snapshot


def scores(daemon, monitor="pumps"):
    return {name: values.tolist() for name, values in snapshot(daemon, monitor).scores.items()}


def notifying(hook, config=PUMPS):
    return f"notify: [{{type: webhook, url: '{hook.url}'}}]\n{config}"


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.005)


@contextmanager
def stalled(method):
    """Gives a coroutine function that waits until the engine is stuck in that method."""
    original, entered, released = getattr(Engine, method), threading.Event(), threading.Event()

    def stuck(*arguments):
        entered.set()
        released.wait(PATIENCE_SECONDS)
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, method, stuck)
        try:
            yield lambda: asyncio.to_thread(entered.wait, PATIENCE_SECONDS)
        finally:
            released.set()
