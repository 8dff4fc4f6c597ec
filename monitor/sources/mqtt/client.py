"""paho's client, made to keep up. All that relies on its private methods is here."""

import time
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import VariableByteIntegers


class Arrival(NamedTuple):
    topic: str
    payload: bytes
    mid: int
    qos: int
    dup: bool
    retain: bool
    time: int
    """Nanoseconds since the epoch."""


class BufferedClient(Client):
    """Reads from and writes to memory. On a socket, paho makes four system calls for each message."""

    def __init__(self, on_arrival: Callable[[Arrival], None], **settings: Any) -> None:
        self.incoming = BytesIO()
        self.outgoing = bytearray()
        self._on_arrival = on_arrival
        super().__init__(CallbackAPIVersion.VERSION2, reconnect_on_failure=False, **settings)

    def ping(self) -> None:
        self._send_pingreq()

    def acknowledge(self, arrival: Arrival) -> None:
        # QoS 2 comes only in a session that another program made. paho then answers the release.
        if arrival.qos:
            self.outgoing += (b"\x40\x02" if arrival.qos == 1 else b"\x50\x02") + arrival.mid.to_bytes(2)

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self.incoming.read(bufsize):
            return data
        raise BlockingIOError

    def _sock_send(self, buf: bytes | bytearray) -> int:
        self.outgoing += buf
        return len(buf)

    def _handle_publish(self) -> MQTTErrorCode:
        """Passes over the properties: building their object is most of what a message costs in paho."""
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        qos, end = flags >> 1 & 3, 2 + int.from_bytes(packet[:2])
        topic, mid = packet[2:end].decode(), 0
        if qos:
            mid, end = int.from_bytes(packet[end : end + 2]), end + 2
        if self._protocol == MQTTProtocolVersion.MQTTv5:
            end += sum(VariableByteIntegers.decode(packet[end : end + 4]))  # type: ignore[no-untyped-call]
        self._on_arrival(
            Arrival(topic, packet[end:], mid, qos, bool(flags & 8), bool(flags & 1), time.time_ns())
        )
        return MQTTErrorCode.MQTT_ERR_SUCCESS
