import random
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from bsimon.monitor.errors import UserError
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.storage.base import StoreHealth
from bsimon.monitor.storage.blobs import BlobCache
from bsimon.monitor.storage.kafka import FencedError, KafkaStore
from bsimon.monitor.storage.kafka_documents import CHUNK_BYTES, Documents
from bsimon.monitor.storage.kafka_topic import provide_state_topic
from tests.support.group import stored
from tests.support.programs import wait_for

COMPACT = {"cleanup.policy": "compact"}
LARGE = random.Random(1).randbytes(3 * CHUNK_BYTES + 5)


def source(kafka, state_topic, group=None):
    given = {"topic": "rows", "state_topic": state_topic, "group": group or state_topic}
    return KafkaSource(type="kafka", brokers=kafka.address, **given)


@pytest.fixture
def claim(kafka, tmp_path):
    def claim(topic, group=None):
        cache = BlobCache(Path(tempfile.mkdtemp(dir=tmp_path)))
        store = Documents(source(kafka, topic, group).for_partition(0), cache, StoreHealth(""))
        return store, cache, {name: pieces for name, (_, pieces) in store.claim().items()}

    return claim


def test_a_former_owner_cannot_write(kafka, claim):
    topic = kafka.create_topic(config=COMPACT)
    zombie, _, _ = claim(topic)
    zombie.write({"state": [b"old"]})
    owner, _, found = claim(topic)
    assert found == {"state": [b"old"]}
    owner.write({"state": [b"new"]})
    with pytest.raises(KafkaException):
        zombie.write({"state": [b"older"]})
    assert claim(topic)[2] == {"state": [b"new"]}


def test_a_former_owner_cannot_confirm_that_it_still_is_one(kafka, tmp_path):
    topic = kafka.create_topic(config=COMPACT)
    zombie, owner = (
        KafkaStore(source(kafka, topic).for_partition(0), tmp_path, StoreHealth("")) for _ in range(2)
    )
    zombie.open()
    zombie.confirm_ownership()
    assert owner.open() is None
    with pytest.raises(FencedError):
        zombie.confirm_ownership()
    owner.confirm_ownership()
    assert (zombie.is_owner, owner.is_owner) == (False, True)


def test_compaction_keeps_the_last_whole_write_and_drops_the_rest(kafka, claim):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    topic = kafka.create_topic(config=COMPACT | eager)
    store, cache, _ = claim(topic)
    kept, dropped = cache.put(LARGE[1:]), cache.put(LARGE[2:])
    store.write({"state": [LARGE, LARGE]}, {kept, dropped})
    store.write({"state": [b"head", LARGE]}, {kept})

    def cut_off():
        yield from (LARGE[3:], LARGE[4:])
        raise InterruptedError

    with pytest.raises(InterruptedError):
        store.write({"state": cut_off()}, set())
    owner, _, _ = claim(topic)

    def is_compacted():
        owner.write({"alerts": [b"more"]})  # Only a write closes a segment.
        names = Counter(key.split("/")[2] for key, _ in stored(kafka, topic))
        return (names["state"], names["blob"]) == (1 + 1 + 4, 4)

    wait_for(is_compacted, "compaction")
    _, cache, found = claim(topic)
    assert found["state"] == [b"head", LARGE]
    assert cache.get(kept) == LARGE[1:]


def test_groups_may_have_one_state_topic(kafka, claim):
    topic = kafka.create_topic(config=COMPACT)
    for group in ("a", "b"):
        claim(topic, topic + group)[0].write({"state": [group.encode()]}, set())
    assert claim(topic, topic + "a")[2] == {"state": [b"a"]}


@pytest.mark.parametrize(
    ("key", "value", "words"), [("state/0", b"other", "damaged"), ("state", b'{"format": 9}', "format 9")]
)
def test_damaged_or_newer_state_is_refused(kafka, claim, key, value, words):
    topic = kafka.create_topic(config=COMPACT)
    claim(topic)[0].write({"state": [b"sound"]})
    kafka.produce(topic, [(f"{topic}/rows/{key}", value)])
    with pytest.raises(UserError, match=words):
        claim(topic)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({}, "cleanup.policy is delete"),
        ({"cleanup.policy": "compact,delete"}, "would delete baselines"),
        (COMPACT | {"max.message.bytes": "5000"}, "max.message.bytes is 5000"),
    ],
)
def test_a_topic_that_would_lose_state_is_refused(kafka, config, words):
    with pytest.raises(UserError, match=words):
        provide_state_topic(source(kafka, kafka.create_topic(config=config)), 1)


def test_the_state_topic_grows_with_the_input(kafka):
    topic = kafka.create_topic(config=COMPACT)
    provide_state_topic(source(kafka, topic), 3)
    wait_for(lambda: len(kafka.admin.list_topics(topic).topics[topic].partitions) == 3)
