"""Keeps a connection up, and hands on what comes over it."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from bsimon.monitor.retry import Backoff
from bsimon.monitor.sources.base import Inlet
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.mqtt.connection import Connection, ConnectionEnded, VersionRefused
from bsimon.monitor.sources.mqtt.redelivery import Arrival
from bsimon.monitor.sources.mqtt.session import Session
from bsimon.monitor.sources.mqtt.window import WindowGauge
from bsimon.monitor.sources.relay import Relay

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5.0
RESUBSCRIBE_SECONDS = 30.0
WARN_SECONDS = 60.0
_OPEN_DELIVERIES = 2


class MqttSubscriber:
    def __init__(self, source: MqttSource, inlet: Inlet) -> None:
        self._source, self._inlet = source, inlet
        self._session = Session(source, inlet.position)
        self._had_session = bool(self._session.former_filters)
        self._session_expiry = source.session_expiry

    async def run(self) -> None:
        source = self._source
        backoff, failures, version_5 = (
            Backoff(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS),
            0,
            source.version != "3.1.1",
        )
        while True:
            connection, began = Connection(source, self._session.client_id, version_5), time.monotonic()
            try:
                await connection.open()
                await self._serve(connection, "5" if version_5 else "3.1.1")
            except ConnectionEnded as error:
                # An older broker should refuse version 5, but some just hang up. So may one that restarts.
                failures = failures + 1 if connection.was_dropped_at_login else 0
                refused = isinstance(error, VersionRefused)
                if source.version == "auto":
                    version_5 = not (version_5 and (refused or failures >= 3))
                if version_5 or not refused or source.version != "auto":
                    self._inlet.report(False, f"{source.server}: {error}")
            finally:
                connection.close()
            # Two clients with one id end each other's connections, which must not go on at full speed.
            if connection.accepted and time.monotonic() - began > LONGEST_RETRY_SECONDS:
                backoff.reset()
            await backoff.wait()

    async def _serve(self, connection: Connection, version: str) -> None:
        session, relay = self._session, Relay(self._inlet)
        if self._had_session and connection.session_expiry and not connection.resumed:
            log.warning(
                "%s: the broker has lost the session, and the messages that waited in it",
                self._source.owner.name,
            )
        if connection.session_expiry < self._session_expiry:
            log.warning(
                "%s: the broker keeps the session for %d s, not %d s. A longer outage loses messages",
                self._source.owner.name,
                connection.session_expiry,
                self._source.session_expiry,
            )
        self._had_session, self._session_expiry = True, connection.session_expiry
        session.reconnect(connection.resumed)
        acknowledger = _Acknowledger(connection, self._inlet, self._source.owner.name)
        rebirths = None
        if self._source.rebirth:
            from bsimon.monitor.sources.mqtt.rebirth import Rebirths  # Its library is an extra.

            rebirths = Rebirths()
        watcher = asyncio.create_task(self._subscribe(connection, version))
        try:
            while not connection.error:
                while not (
                    connection.error or (connection.arrived and session.is_ready_for(connection.arrived))
                ):
                    await connection.wait()
                await relay.wait_until_fewer_than(_OPEN_DELIVERIES)
                # Also when the connection has ended: the broker may not have these any more.
                if connection.arrived and session.is_ready_for(connection.arrived):
                    for request in rebirths.requests(connection.arrived) if rebirths else ():
                        connection.publish(*request)
                    await self._send(connection, relay, acknowledger)
            raise connection.error
        finally:
            watcher.cancel()
            await relay.close()

    async def _subscribe(self, connection: Connection, version: str) -> None:
        """Also says when the connection ends, since `_serve` may then be waiting for room."""
        server, filters, qos = self._source.server, self._session.filters, self._source.qos
        former = [filter for filter in self._session.former_filters if filter not in filters]
        try:
            while True:
                grants = dict(zip(filters, await connection.subscribe(filters, former), strict=False))
                filters = [filter for filter, grant in grants.items() if grant.is_failure]
                if not filters:
                    break
                self._inlet.report(
                    False, f"{server}: the broker refused {filters[0]!r}: {grants[filters[0]]}"
                )
                with suppress(TimeoutError):
                    await asyncio.wait_for(connection.wait_for_end(), RESUBSCRIBE_SECONDS)
            lowered = any(grant.value < qos for grant in grants.values())
            caveat = ", but only at QoS 0: messages may be lost" if lowered else ""
            self._inlet.report(True, f"subscribed at {server} with MQTT {version}{caveat}")
            await connection.wait_for_end()
        except ConnectionEnded as error:
            self._inlet.report(False, f"{server}: {error}")

    async def _send(self, connection: Connection, relay: Relay, acknowledger: "_Acknowledger") -> None:
        messages, connection.arrived = connection.arrived, []
        fresh = self._session.take(messages)
        await relay.send(fresh, self._session.position(), partial(acknowledger.acknowledge, messages))


class _Acknowledger:
    """Acknowledges at once and in order, but for the pause with which the gauge tests the window."""

    def __init__(self, connection: Connection, inlet: Inlet, name: str) -> None:
        self._connection, self._inlet, self._name = connection, inlet, name
        self._gauge = WindowGauge(time.monotonic())
        self._held: list[Arrival] | None = None
        self._warned_at = -WARN_SECONDS

    def acknowledge(self, messages: list[Arrival]) -> None:
        if self._held is not None:
            self._held += messages
            return
        now, clock = time.monotonic(), time.time_ns()
        flights = [self._connection.round_trip + (clock - each.time) / 1e9 for each in messages if each.qos]
        before = self._gauge.full_seconds
        pause = self._gauge.observe(flights, self._connection.unacknowledged, now)
        self._inlet.saturated_seconds += self._gauge.full_seconds - before
        if pause:
            self._held = list(messages)
            asyncio.get_running_loop().call_later(pause, self._release)
            return
        self._connection.acknowledge(messages)
        if self._gauge.stays_full and now - self._warned_at >= WARN_SECONDS:
            self._warned_at = now
            log.warning(
                "%s: the broker lets only %d messages go unacknowledged, and that window stays full. "
                "It drops messages once its queue is full too: raise its limits, or batch the rows",
                self._name,
                self._gauge.peak,
            )

    def _release(self) -> None:
        held, self._held = self._held or [], None
        self._gauge.peak = max(self._gauge.peak, self._connection.unacknowledged)
        self._connection.acknowledge(held)
