"""Keeps a connection up, and hands on what comes over it."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from bsimon.monitor.retry import Backoff
from bsimon.monitor.sources.base import Inlet
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.mqtt.link import Link, LinkError, VersionRefusedError
from bsimon.monitor.sources.mqtt.session import Session
from bsimon.monitor.sources.relay import Relay

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5.0
RESUBSCRIBE_SECONDS = 30.0
QUIET_SECONDS = 0.001
GATHER_SECONDS = 0.05
_OPEN_DELIVERIES = 2


class Subscriber:
    def __init__(self, source: MqttSource, inlet: Inlet) -> None:
        self._source, self._inlet = source, inlet
        self._session = Session(source, inlet.position)
        self._had_session = bool(self._session.former_filters)

    async def run(self) -> None:
        source = self._source
        backoff, failures, version_5 = (
            Backoff(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS),
            0,
            source.version != "3.1.1",
        )
        while True:
            link, began = Link(source, self._session.client_id, version_5), time.monotonic()
            try:
                await link.open()
                await self._serve(link, "5" if version_5 else "3.1.1")
            except LinkError as error:
                # An older broker should refuse version 5, but some just hang up. So may one that restarts.
                failures = failures + 1 if link.was_dropped_at_login else 0
                refused = isinstance(error, VersionRefusedError)
                if source.version == "auto":
                    version_5 = not (version_5 and (refused or failures >= 3))
                if version_5 or not refused or source.version != "auto":
                    self._inlet.report(False, f"{source.server}: {error}")
            finally:
                link.close()
            # Two clients with one id end each other's connections, which must not go on at full speed.
            if link.accepted and time.monotonic() - began > LONGEST_RETRY_SECONDS:
                backoff.reset()
            await backoff.wait()

    async def _serve(self, link: Link, version: str) -> None:
        session, relay = self._session, Relay(self._inlet)
        if self._had_session and self._source.session_expiry and not link.resumed:
            log.warning(
                "%s: the broker has lost the session, and the messages that waited in it",
                self._source.owner.name,
            )
        self._had_session = True
        session.reconnect(link.resumed)
        watcher = asyncio.create_task(self._subscribe(link, version))
        try:
            while not link.error:
                while not (link.error or (link.arrived and session.is_ready_for(link.arrived))):
                    await link.wait()
                await _gather(link)
                await relay.wait_until_fewer_than(_OPEN_DELIVERIES)
                # Also when the connection has ended: the broker may not have these any more.
                if link.arrived and session.is_ready_for(link.arrived):
                    await self._send(link, relay)
            raise link.error
        finally:
            watcher.cancel()
            await relay.close()

    async def _subscribe(self, link: Link, version: str) -> None:
        """Also says when the connection ends, since `_serve` may then be waiting for room."""
        server, filters, qos = self._source.server, self._session.filters, self._source.qos
        former = [filter for filter in self._session.former_filters if filter not in filters]
        try:
            while True:
                grants = dict(zip(filters, await link.subscribe(filters, former), strict=False))
                filters = [filter for filter, grant in grants.items() if grant.is_failure]
                if not filters:
                    break
                self._inlet.report(
                    False, f"{server}: the broker refused {filters[0]!r}: {grants[filters[0]]}"
                )
                with suppress(TimeoutError):
                    await asyncio.wait_for(link.wait_for_end(), RESUBSCRIBE_SECONDS)
            lowered = any(grant.value < qos for grant in grants.values())
            caveat = ", but only at QoS 0: messages may be lost" if lowered else ""
            self._inlet.report(True, f"subscribed at {server} with MQTT {version}{caveat}")
            await link.wait_for_end()
        except LinkError as error:
            self._inlet.report(False, f"{server}: {error}")

    async def _send(self, link: Link, relay: Relay) -> None:
        messages, link.arrived = link.arrived, []
        fresh = self._session.take(messages)
        await relay.send(fresh, self._session.position(), partial(link.acknowledge, messages))


async def _gather(link: Link) -> None:
    """Let a batch grow while messages keep coming. A pause may mean that the broker waits for our answer."""
    deadline, count = time.monotonic() + GATHER_SECONDS, 0
    while len(link.arrived) > count and time.monotonic() < deadline:
        count = len(link.arrived)
        await asyncio.sleep(QUIET_SECONDS)
