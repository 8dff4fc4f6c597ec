"""An incident sent through a broker to a daemon that is killed again and again. Each gives the outcome."""

from tests.support.crashes import OFTEN, Subject, feed_with_kills, pieces
from tests.support.mosquitto import Mosquitto
from tests.support.readings import monitor_yaml


def records(piece):
    return zip(piece["pump"], piece.write_ndjson().splitlines(), strict=True)


def over_kafka(kafka, folder, table, kills):
    topic = kafka.create_topic(partitions=3)
    source = f"{{type: kafka, brokers: '{kafka.address}', topic: {topic}}}"
    with Connected(folder, f"{OFTEN}monitors:\n{monitor_yaml(source)}") as subject:

        def send(_, piece):
            kafka.produce(topic, records(piece))

        feed_with_kills(subject, pieces(table, 4 * kills), send, kills, seed=1)
        return subject.outcome(len(table))


def over_mqtt(folder, table, kills, version="auto"):
    """The broker restarts before every seventh piece."""
    folder.mkdir()
    broker = Mosquitto(folder, "persistence true", f"max_queued_messages {len(table)}").start()
    source = f"{{type: mqtt, url: '{broker.url}', topic: plant/+/telemetry, version: {version}}}"

    def send(number, piece):
        if number % 7 == 6:
            broker.stop()
            broker.start()
        broker.publish((f"plant/{pump}/telemetry", record) for pump, record in records(piece))

    try:
        with Connected(folder, f"{OFTEN}monitors:\n{monitor_yaml(source)}") as subject:
            feed_with_kills(subject, pieces(table, 4 * kills), send, kills, seed=2)
            return subject.outcome(len(table))
    finally:
        broker.stop()


class Connected(Subject):
    """A life begins once the source is up, so that the next kill finds it at work."""

    def start(self):
        daemon = super().start()
        daemon.wait_for_metric("bsimon_source_up", 1)
        return daemon
