"""One connection to a broker: paho, driven by the event loop."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from bsimon.monitor.config.tls import ClientTls
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.mqtt.redelivery import RECEIVE_MAXIMUM, Arrival
from bsimon.monitor.threads import run_aside

MOST_HELD_BYTES = 128 << 20
ANSWER_SECONDS = 10.0
_MOST_FILTERS = 8
"""In one request. AWS IoT hangs up on more."""
_OVERHEAD_BYTES = 300
_READING_SECONDS = 0.02
"""Then the event loop's other work has a turn."""


class ConnectionEnded(Exception):
    """The message says why, for the log."""


class VersionRefused(ConnectionEnded):
    pass


class Connection:
    """It never reconnects, so an acknowledgement cannot reach a later connection."""

    def __init__(self, source: MqttSource, client_id: str, version_5: bool) -> None:
        self.error: ConnectionEnded | None = None
        self.accepted = False
        self.resumed = False
        """Whether the broker still had the session."""
        self.session_expiry = source.session_expiry
        """In seconds. The broker may answer the login with another."""
        self.arrived: list[Arrival] = []
        self.unacknowledged = 0
        self.round_trip = 0.0
        """In seconds: the shorter of the login and the subscription."""
        self._source, self._version_5 = source, version_5
        self._loop = asyncio.get_running_loop()
        self._grants: list[ReasonCode] = []
        self._changed = asyncio.Event()
        self._socket: Any = None
        self._descriptor: int | None = None
        self._answered = False
        self._held_bytes = 0
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version_5 else not source.session_expiry,
            protocol=MQTTProtocolVersion.MQTTv5 if version_5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
        client.on_socket_register_write = lambda *_: None  # Or paho would write at once. `_flush` does it.

    @property
    def was_dropped_at_login(self) -> bool:
        return self._socket is not None and not self._answered

    async def open(self) -> None:
        try:
            await run_aside(self._connect)
        except (OSError, UnicodeError) as error:
            raise ConnectionEnded(f"cannot connect: {error}") from None
        self._socket = self._client.socket()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor, began = self._socket.fileno(), time.monotonic()
        self._client.on_socket_close = lambda *_: self._stop_watching()
        self._loop.add_reader(self._socket.fileno(), self._read)
        self._keep_alive()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while not self.accepted:
                    await self.wait()
        except TimeoutError:
            raise ConnectionEnded("no answer to the login") from None
        self.round_trip = time.monotonic() - began

    async def subscribe(self, filters: Sequence[str], former: Sequence[str]) -> list[ReasonCode]:
        """What the broker grants for each filter. `former` ones are taken out of the session."""
        for start in range(0, len(former), _MOST_FILTERS):
            self._client.unsubscribe(list(former[start : start + _MOST_FILTERS]))
        grants = []
        for start in range(0, len(filters), _MOST_FILTERS):
            self._grants, some = [], filters[start : start + _MOST_FILTERS]
            self._client.subscribe([(filter, self._source.qos) for filter in some])
            self._flush()
            began = time.monotonic()
            while not self._grants:
                await self.wait()
            self.round_trip = min(self.round_trip, time.monotonic() - began)
            grants += self._grants
        return grants

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)
        self._flush()

    async def wait_for_end(self) -> None:
        while True:
            await self.wait()

    async def wait(self) -> None:
        """For anything to come. Raises the error of a connection that has ended."""
        if self.error:
            raise self.error
        self._changed.clear()
        await self._changed.wait()

    def acknowledge(self, messages: Sequence[Arrival]) -> None:
        if self._descriptor is None:
            return
        was_full = self._held_bytes >= MOST_HELD_BYTES
        for message in messages:
            self._client.ack(message.mid, message.qos)
            self._held_bytes -= len(message.payload) + _OVERHEAD_BYTES
        self.unacknowledged -= len(messages)
        if was_full:
            self._loop.add_reader(self._descriptor, self._read)
            self._loop.call_soon(self._read)
        self._flush()

    def close(self) -> None:
        self._end(ConnectionEnded("closed"))
        if self._socket is not None:
            self._socket.close()

    def _connect(self) -> None:
        source, client, server = self._source, self._client, self._source.server
        if source.is_encrypted:
            context = (source.tls or ClientTls()).context()
            if source.alpn:
                context.set_alpn_protocols([source.alpn])
            client.tls_set_context(context)
        if server.username:
            client.username_pw_set(server.username, server.password)
        options: dict[str, Any] = {}
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = source.session_expiry
            options = {"clean_start": not source.session_expiry, "properties": properties}
        client.connect(server.address.host, server.address.port, source.keep_alive, **options)

    def _read(self) -> None:
        """paho reads one packet a call. Mosquitto drops messages for a client that lags, so this reads on."""
        deadline = time.monotonic() + _READING_SECONDS
        while self._descriptor is not None:
            if self._held_bytes >= MOST_HELD_BYTES:
                self._loop.remove_reader(self._descriptor)
                break
            count = len(self.arrived)
            self._call(self._client.loop_read)
            # Bytes that TLS has already decrypted would not wake the event loop.
            if not (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()) and (
                len(self.arrived) == count or time.monotonic() > deadline
            ):
                break
        self._changed.set()

    def _flush(self) -> None:
        if self._descriptor is not None:
            self._call(self._client.loop_write)
        if self._descriptor is not None and self._client.want_write():
            self._loop.add_writer(self._descriptor, self._flush)
        elif self._descriptor is not None:
            self._loop.remove_writer(self._descriptor)

    def _keep_alive(self) -> None:
        if self._descriptor is not None:
            self._call(self._client.loop_misc)
            self._flush()
            self._loop.call_later(min(self._source.keep_alive / 4, 1.0), self._keep_alive)

    def _call(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception:  # paho lets the errors of its parsers through.
            self._end(ConnectionEnded("the answer is not MQTT"))

    def _end(self, error: ConnectionEnded) -> None:
        self.error = self.error or error
        self._stop_watching()
        self._changed.set()

    def _stop_watching(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._descriptor = None

    def _on_connect(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, terms: Any) -> None:
        self._answered = True
        if reason.is_failure:
            kind = VersionRefused if reason == "Unsupported protocol version" else ConnectionEnded
            self._end(kind(f"the broker refused the login: {reason}"))
        else:
            self.accepted, self.resumed = True, flags.session_present
            self.session_expiry = getattr(terms, "SessionExpiryInterval", self.session_expiry)

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, grants: list[ReasonCode], _: Any) -> None:
        self._grants = grants

    def _on_message(self, _client: Any, _data: Any, each: MQTTMessage) -> None:
        self.arrived.append(
            Arrival(
                each.topic, bytes(each.payload), each.mid, each.qos, each.dup, each.retain, time.time_ns()
            )
        )
        self._held_bytes += len(each.payload) + _OVERHEAD_BYTES
        self.unacknowledged += 1

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, _: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._end(ConnectionEnded(f"the broker ended the connection: {reason}"))
        elif reason == "Keep alive timeout":
            self._end(ConnectionEnded("the broker has stopped answering"))
        else:
            self._end(ConnectionEnded("the connection was closed, or the answer is not MQTT"))
