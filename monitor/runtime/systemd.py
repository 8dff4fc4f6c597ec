"""Telling systemd how the daemon is, by the protocol of sd_notify(3). Without systemd, nothing is sent."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

log = logging.getLogger(__name__)

_FEEDS_PER_TIMEOUT = 4


class Systemd:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        address = environment.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_watched = environment.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._watchdog_seconds = int(environment.get("WATCHDOG_USEC", 0)) / 1e6 if is_watched else 0.0
        self._is_stopping = False

    def ready(self) -> None:
        self._send("READY=1")

    def stopping(self) -> None:
        self._is_stopping = True
        self._send("STOPPING=1")

    @contextmanager
    def reloading(self) -> Iterator[None]:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            yield
        finally:
            if not self._is_stopping:
                self.ready()

    async def feed_watchdog(self, is_healthy: Callable[[], bool]) -> None:
        """It runs on the event loop, so the watchdog also starves if that is blocked."""
        while self._watchdog_seconds:
            if is_healthy():
                self._send("WATCHDOG=1")
            else:
                log.error("scoring has crashed or hangs, so systemd's watchdog is not fed")
            await asyncio.sleep(self._watchdog_seconds / _FEEDS_PER_TIMEOUT)

    def _send(self, message: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1.0)
                channel.sendto(message.encode(), self._address)
        except OSError as error:
            log.warning("cannot reach systemd: %s", error)
