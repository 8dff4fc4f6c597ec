"""One connection to a broker: paho, driven by the event loop."""

import asyncio
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any

from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from bsimon.monitor.config.tls import ClientTls
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.mqtt.client import Arrival, BufferedClient
from bsimon.monitor.sources.mqtt.redelivery import RECEIVE_MAXIMUM

MOST_HELD_BYTES = 128 << 20
ANSWER_SECONDS = 10.0
_OVERHEAD_BYTES = 300
_READ_BYTES = 1 << 20
_PARSE_BYTES = 1 << 16
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class LinkError(Exception):
    """Why a connection has ended, for the log."""


class VersionRefusedError(LinkError):
    pass


class Link:
    """It never reconnects, so an acknowledgement cannot reach a later connection."""

    def __init__(self, source: MqttSource, client_id: str, version_5: bool) -> None:
        self.error: LinkError | None = None
        self.accepted = False
        self.resumed = False
        """Whether the broker still had the session."""
        self._grants: list[ReasonCode] = []
        self.arrived: list[Arrival] = []
        self._stirred = asyncio.Event()
        self._source, self._version_5 = source, version_5
        self._loop = asyncio.get_running_loop()
        self._socket: Any = None
        self._descriptor: int | None = None
        self._answered = False
        self._unparsed = bytearray()
        self._held_bytes = 0
        self._is_paused = False
        self._keep_alive = source.keep_alive
        self._heard_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._client = client = BufferedClient(
            self._on_arrival,
            client_id=client_id,
            protocol=MQTTProtocolVersion.MQTTv5 if version_5 else MQTTProtocolVersion.MQTTv311,
            clean_session=None if version_5 else not source.session_expiry,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect = self._on_disconnect

    async def open(self) -> None:
        try:
            await asyncio.to_thread(self._connect)
        except (OSError, UnicodeError) as error:
            raise LinkError(f"cannot connect: {error}") from None
        self._socket = self._client.socket()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = self._socket.fileno()
        self._listen()
        self._flush()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while not self.accepted:
                    await self.wait()
        except TimeoutError:
            raise LinkError("no answer to the login") from None
        self._timer = self._loop.call_later(self._keep_alive / 2, self._keep_up)

    async def subscribe(self, filters: Sequence[str], former: Sequence[str]) -> list[ReasonCode]:
        """What the broker grants for each filter. `former` ones are taken out of the session."""
        self._grants = []
        if former:
            self._client.unsubscribe(list(former))
        self._client.subscribe([(filter, self._source.qos) for filter in filters])
        self._flush()
        while not self._grants:
            await self.wait()
        return self._grants

    async def wait_for_end(self) -> None:
        while True:
            await self.wait()

    async def wait(self) -> None:
        """For anything to come. Raises the error of a connection that has ended."""
        if self.error:
            raise self.error
        self._stirred.clear()
        await self._stirred.wait()

    def acknowledge(self, messages: Sequence[Arrival]) -> None:
        if self.error:
            return
        for message in messages:
            self._client.acknowledge(message)
            self._held_bytes -= len(message.payload) + _OVERHEAD_BYTES
        self._resume()
        self._flush()

    def close(self) -> None:
        self._end(LinkError("closed"))
        if self._socket is not None:
            self._socket.close()

    @property
    def was_dropped_at_login(self) -> bool:
        return self._socket is not None and not self._answered

    @property
    def _is_full(self) -> bool:
        return self._held_bytes + len(self._unparsed) >= MOST_HELD_BYTES

    def _connect(self) -> None:
        source, client, server = self._source, self._client, self._source.server
        if source.is_encrypted:
            client.tls_set_context((source.tls or ClientTls()).context())
        if server.username:
            client.username_pw_set(server.username, server.password)
        options: dict[str, Any] = {}
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = source.session_expiry
            options = {"clean_start": not source.session_expiry, "properties": properties}
        client.connect(server.address.host, server.address.port, source.keep_alive, **options)

    def _listen(self) -> None:
        assert self._descriptor is not None
        self._heard_at, self._is_paused = time.monotonic(), False
        self._loop.add_reader(self._descriptor, self._read)

    def _read(self) -> None:
        """Empty the socket first and parse at leisure: Mosquitto drops messages for a client that lags."""
        try:
            while not self._is_full:
                if not (data := self._socket.recv(_READ_BYTES)):
                    self._lose("the broker closed the connection")
                    return
                self._heard_at = time.monotonic()
                if not self._unparsed:
                    self._loop.call_soon(self._parse_some)
                self._unparsed += data
        except _NOT_READY:
            return
        except OSError as error:
            self._lose(f"the connection failed: {error}")
            return
        assert self._descriptor is not None
        self._loop.remove_reader(self._descriptor)
        self._is_paused = True

    def _parse_some(self) -> None:
        self._parse(_PARSE_BYTES)
        if self._unparsed:
            self._loop.call_soon(self._parse_some)

    def _parse(self, most: int) -> None:
        data = self._unparsed[:most]
        del self._unparsed[:most]
        self._client.incoming = incoming = BytesIO(data)
        try:
            while incoming.tell() < len(data) and not self.error:
                if self._client.loop_read():
                    self._end(LinkError("the answer is not MQTT"))
        except Exception:  # paho lets the errors of its parsers through.
            self._end(LinkError("the answer is not MQTT"))
        self._resume()
        self._stirred.set()

    def _resume(self) -> None:
        if self._is_paused and not self._is_full and not self.error:
            self._listen()

    def _lose(self, cause: str) -> None:
        self._parse(len(self._unparsed))
        self._end(LinkError(cause))

    def _flush(self) -> None:
        if self._descriptor is None:
            return
        outgoing = self._client.outgoing
        try:
            with suppress(*_NOT_READY):
                while outgoing:
                    del outgoing[: self._socket.send(outgoing)]
        except OSError as error:
            self._lose(f"the connection failed: {error}")
            return
        if outgoing:
            self._loop.add_writer(self._descriptor, self._flush)
        else:
            self._loop.remove_writer(self._descriptor)

    def _keep_up(self) -> None:
        """In place of paho's keep-alive, which gives up on a reply that waits unread behind a backlog."""
        if not self._is_paused and time.monotonic() - self._heard_at > 1.5 * self._keep_alive:
            self._lose("the broker has stopped answering")
            return
        self._timer = self._loop.call_later(self._keep_alive / 2, self._keep_up)
        self._client.ping()
        self._flush()

    def _end(self, error: LinkError) -> None:
        self.error = self.error or error
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._descriptor = None
        if self._timer:
            self._timer.cancel()
        self._stirred.set()

    def _on_connect(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._answered = True
        if reason.is_failure:
            kind = VersionRefusedError if reason == "Unsupported protocol version" else LinkError
            self._end(kind(f"the broker refused the login: {reason}"))
            return
        self.accepted, self.resumed = True, flags.session_present
        self._keep_alive = getattr(properties, "ServerKeepAlive", 0) or self._keep_alive

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, grants: list[ReasonCode], _: Any) -> None:
        self._grants = grants

    def _on_arrival(self, message: Arrival) -> None:
        self.arrived.append(message)
        self._held_bytes += len(message.payload) + _OVERHEAD_BYTES

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, _: Any) -> None:
        told = flags.is_disconnect_packet_from_server
        self._end(
            LinkError(f"the broker ended the connection: {reason}" if told else "the answer is not MQTT")
        )
