"""The life of the process: listen, start, wait for a signal, drain."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from bsimon.monitor.config.service import Config
from bsimon.monitor.errors import UserError
from bsimon.monitor.logs import set_level
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.runtime.heap import keep_trimming
from bsimon.monitor.runtime.systemd import Systemd
from bsimon.monitor.web.server import Server

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
SWITCH_SECONDS = 20e-6
"""How long a thread waits for the interpreter after a kernel or a system call; by default, 5 ms. paho makes
four such calls for each message, also while another thread compiles."""


def serve(
    config: Config, reread: Callable[[], Config], announce: Callable[[str], None] | None = None
) -> None:
    """Run until SIGTERM or SIGINT. `announce` gets the page's address as soon as it is served."""
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # What has been imported stays, so the collector need not search it again and again.
    os.umask(0o077)  # What is stored holds the user's readings.
    asyncio.run(_serve(config, reread, announce))


async def _serve(
    config: Config, reread: Callable[[], Config], announce: Callable[[str], None] | None
) -> None:
    trimming = asyncio.create_task(keep_trimming())
    await asyncio.sleep(0)  # Its first step comes before the daemon's threads.
    daemon = Daemon(config, reread)
    daemon.reload_hooks.append(lambda new: partial(set_level, new.log_level))
    systemd = Systemd()
    stopping, hung_up = asyncio.Event(), asyncio.Event()

    def on_signal() -> None:
        if stopping.is_set():
            _exit_now("stopping at once, without scoring what is queued", 1)
        if not daemon.is_ready:  # Nothing is lost by it, and loading a baseline cannot be interrupted.
            for monitor in daemon.monitors.values():
                for worker in monitor.workers.values():
                    if worker.recovery:
                        worker.recovery.excuse()
            _exit_now("stopped while starting", 0)
        stopping.set()

    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)

    server = Server(daemon)
    # Listening comes first, so that a busy port shows at once and health is known during a slow start.
    url = await server.start()
    try:
        log.info("listening on %s", url)
        if announce:
            announce(url)
        await daemon.start(url)
        log.info("ready")
        systemd.ready()
        reloading = asyncio.create_task(_reload_on(hung_up, daemon, systemd))
        feeding = asyncio.create_task(systemd.feed_watchdog(lambda: daemon.is_healthy))
        await stopping.wait()
        systemd.stopping()
        log.info("stopping")
    finally:
        # Requests under way need their monitors, so these stop last.
        await server.stop()
        await daemon.stop()
    for task in (trimming, reloading, feeding):
        task.cancel()
    log.info("stopped")


async def _reload_on(signalled: asyncio.Event, daemon: Daemon, systemd: Systemd) -> None:
    while await signalled.wait():
        signalled.clear()
        with systemd.reloading(), suppress(UserError):
            await daemon.reload()


def _exit_now(message: str, status: int) -> NoReturn:
    log.info(message)
    os._exit(status)
