"""The demo's plant as a publisher to an MQTT broker."""

import time
from itertools import count
from typing import Any

import click
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from bsimon.monitor.errors import UserError
from bsimon.monitor.sources import simulated
from bsimon.monitor.sources.mqtt import MqttSource

_ANSWER_SECONDS = 10.0
_MOST_QUEUED = 1_000


def publish_plant(broker: MqttSource) -> None:
    """Never returns. The healthy history is retained, so that a late subscriber learns from it too."""
    client, (topic,) = _connect(broker), broker.topic
    click.echo(f"Publishing CSV to {topic} at {broker.server}", err=True)
    bodies = simulated.plant_bodies(time.time())
    client.publish(topic, next(bodies), qos=1, retain=True)
    for due in count(time.monotonic(), simulated.BLOCK_ROWS / simulated.ROWS_PER_SECOND):
        time.sleep(max(0.0, due - time.monotonic()))
        client.publish(topic, next(bodies), qos=1)


def _connect(broker: MqttSource) -> Client:
    """Once it has been let in, the client reconnects by itself."""
    server, client = broker.server, Client(CallbackAPIVersion.VERSION2)
    answers: list[Any] = []
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
    client.max_queued_messages_set(_MOST_QUEUED)
    if broker.is_encrypted:
        client.tls_set()
    if server.username:
        client.username_pw_set(server.username, server.password)
    try:
        client.connect(server.address.host, server.address.port)
    except OSError as error:
        raise UserError(f"cannot connect to {server}: {error}") from None
    deadline = time.monotonic() + _ANSWER_SECONDS
    while not answers and time.monotonic() < deadline and not client.loop():
        pass
    if not answers or answers[0].is_failure:
        raise UserError(f"{server} refused the login: {answers[0] if answers else 'no answer'}")
    client.on_connect = None
    client.loop_start()
    return client
