"""The topic that holds the state."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from bsimon.monitor.errors import UserError
from bsimon.monitor.sources.kafka import KafkaSource

MESSAGE_BYTES = 1_000_000
_REQUEST_SECONDS = 10.0
# Kafka compacts closed segments only, and a new owner reads all that is not yet compacted.
_SETTINGS = {"cleanup.policy": "compact", "segment.bytes": str(128 << 20), "segment.ms": "600000"}
_ANOTHER_WAS_FIRST = (KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS)


def provide_state_topic(source: KafkaSource, partitions: int) -> None:
    """Create, extend or check it. Blocks. Raises UserError if it could lose state, or KafkaException."""
    name = source.state_topic
    assert name
    admin = AdminClient(source.client_settings() | {"allow.auto.create.topics": False})
    cluster = admin.list_topics(name, _REQUEST_SECONDS)
    found = cluster.topics[name]
    try:
        if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            settings = _SETTINGS | {"max.message.bytes": str(1 << 20)}
            new = NewTopic(name, partitions, min(3, len(cluster.brokers)), config=settings)
            admin.create_topics([new], request_timeout=_REQUEST_SECONDS)[name].result()
            return
        if found.error:
            raise KafkaException(found.error)
        _check(admin, name)
        if len(found.partitions) < partitions:
            more = NewPartitions(name, partitions)
            admin.create_partitions([more], request_timeout=_REQUEST_SECONDS)[name].result()
    except KafkaException as error:
        if error.args[0].code() not in _ANOTHER_WAS_FIRST:
            raise


def _check(admin: AdminClient, name: str) -> None:
    resource = ConfigResource(ResourceType.TOPIC, name)
    settings = admin.describe_configs([resource], request_timeout=_REQUEST_SECONDS)[resource].result()
    if (policy := settings["cleanup.policy"].value) != "compact":
        raise UserError(f"its cleanup.policy is {policy}, which would delete baselines; set it to compact")
    if (most := int(settings["max.message.bytes"].value)) < MESSAGE_BYTES:
        raise UserError(f"its max.message.bytes is {most}; set it to at least {MESSAGE_BYTES}")
