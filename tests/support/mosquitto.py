"""A real Mosquitto, and a publisher for it."""

import getpass
import socket
import subprocess
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.programs import PATIENCE_SECONDS, free_port, require, wait_for


class Broker:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None

    @property
    def log(self):
        return (self.folder / "broker.log").read_text()

    def start(self):
        with (self.folder / "broker.log").open("ab") as log:
            self.process = self._launch(stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(self._is_listening, "the broker")
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE_SECONDS)

    @contextmanager
    def publisher(self, prepare=lambda client: None):
        client = Client(CallbackAPIVersion.VERSION2)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, messages, prepare=lambda client: None, **options):
        """Pairs of topic and payload, at QoS 1. The broker has them all when this returns."""
        with self.publisher(prepare) as client:
            for sent in [client.publish(topic, payload, 1, **options) for topic, payload in messages]:
                sent.wait_for_publish(PATIENCE_SECONDS)
                assert sent.is_published()

    def _is_listening(self):
        assert self.process.poll() is None, self.log
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Mosquitto(Broker):
    """With default settings, but for the lines given."""

    def __init__(self, folder, *settings):
        super().__init__(folder)
        self._config = folder / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "allow_anonymous true"]
        self._config.write_text("\n".join([*lines, f"persistence_location {folder}/", *settings, ""]))

    def _launch(self, **output):
        return subprocess.Popen([require("mosquitto"), "-c", self._config], **output)
