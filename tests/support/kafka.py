"""A real Kafka broker."""

import fcntl
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.maven import java
from tests.support.programs import PATIENCE_SECONDS, free_port, wait_for

VERSION = "4.4.0"
USERNAME, PASSWORD = "reader", "a-kafka-secret"
_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},SASL_PLAINTEXT://127.0.0.1:{login},CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{username}="{password}";
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608
"""


class Kafka:
    """A client's view of a broker."""

    def __init__(self, address, login_address=None):
        self.address, self.login_address = address, login_address
        self.settings = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.settings)

    def create_topic(self, name=None, partitions=1, **options):
        name = name or f"topic-{uuid.uuid4().hex}"
        self.admin.create_topics([NewTopic(name, partitions, **options)])[name].result()
        wait_for(lambda: len(self._partitions(name)) == partitions, "the topic")
        return name

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result()
        wait_for(lambda: not self._partitions(name), "the topic to go")

    def produce(self, topic, messages, **options):
        """Pairs of key and value. The broker has them all when this returns."""
        errors = []
        settings = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        settings |= {"delivery.report.only.error": True, "on_delivery": lambda error, _: errors.append(error)}
        producer = Producer(self.settings | settings)
        producer.list_topics(topic, PATIENCE_SECONDS)
        for key, value in messages:
            producer.produce(topic, value, key, **options)
        assert not producer.flush(PATIENCE_SECONDS)
        assert not any(errors), errors

    def committed(self, group, topic):
        """The sum of the group's offsets."""
        consumer = Consumer(self.settings | {"group.id": group})
        try:
            parts = [TopicPartition(topic, number) for number in self._partitions(topic)]
            return sum(max(part.offset, 0) for part in consumer.committed(parts, PATIENCE_SECONDS))
        except KafkaException:
            return 0
        finally:
            consumer.close()

    def _partitions(self, topic):
        return self.admin.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions


@contextmanager
def running_kafka(folder):
    ports = {name: free_port() for name in ("port", "login", "controller")}
    config = folder / "server.properties"
    config.write_text(_SETTINGS.format(**ports, folder=folder, username=USERNAME, password=PASSWORD))
    command = java("kafka", "org.apache.kafka", "kafka_2.13", VERSION)
    with (folder / "kafka.log").open("wb") as log:
        output = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        formatting = ["kafka.tools.StorageTool", "format", "-t", "bsimon-tests-clusterAA", "-c", config]
        formatting += ["--add-scram", f"SCRAM-SHA-256=[name={USERNAME},password={PASSWORD}]"]
        assert not subprocess.call([*command, *formatting], **output), (folder / "kafka.log").read_text()
        process = subprocess.Popen([*command, "kafka.Kafka", config], **output)

    def is_listening():
        assert process.poll() is None, (folder / "kafka.log").read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", ports["port"])):
            return True
        return False

    try:
        wait_for(is_listening, "Kafka")
        kafka = Kafka(f"127.0.0.1:{ports['port']}", f"127.0.0.1:{ports['login']}")
        wait_for(lambda: kafka.admin.list_topics(timeout=PATIENCE_SECONDS).brokers, "Kafka's first answer")
        yield kafka
    finally:
        process.kill()
        process.wait()


@contextmanager
def shared_kafka(folder):
    """One broker for all the processes that name `folder`. The first starts it, and waits for the others."""
    addresses = folder / "kafka-addresses"
    with (folder / "kafka-gate").open("w") as gate, (folder / "kafka-users").open("w") as users:
        fcntl.flock(gate, fcntl.LOCK_EX)
        if addresses.exists():
            fcntl.flock(users, fcntl.LOCK_SH)
            kafka = Kafka(*addresses.read_text().split())
            fcntl.flock(gate, fcntl.LOCK_UN)
            yield kafka
            return
        with tempfile.TemporaryDirectory(dir=folder) as own, running_kafka(Path(own)) as kafka:
            addresses.write_text(f"{kafka.address} {kafka.login_address}")
            fcntl.flock(gate, fcntl.LOCK_UN)
            try:
                yield kafka
            finally:
                fcntl.flock(gate, fcntl.LOCK_EX)
                addresses.unlink()
                fcntl.flock(users, fcntl.LOCK_EX)
