import json

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from bsimon.monitor.sources.kafka import reader
from tests.support.kafka import PASSWORD, USERNAME, Kafka
from tests.support.programs import wait_for


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(reader, "REFRESH_SECONDS", 0.2)
    monkeypatch.setattr(reader, "COMMIT_SECONDS", 0.1)


def source(kafka, topic, **settings):
    return {"type": "kafka", "brokers": kafka.address, "topic": topic, "group": str(topic)} | settings


def flows(values, key=None):
    return [(key, json.dumps({"flow": value})) for value in values]


def test_a_message_gives_key_and_time_where_its_content_has_none(kafka, read):
    topic = kafka.create_topic(config={"retention.ms": "-1"})
    messages = [*flows([1], "a"), ("a", None), *flows([2]), *flows([3], b"\xff")]
    kafka.produce(topic, messages, timestamp=1_700_000_000_000)
    reading = read(source(kafka, topic)).wait_for_rows(3)
    assert reading.keys == ["a", "", "\\xff"]
    assert set(reading.rows.times) == {1_700_000_000 * 10**9}


def test_topics_without_keys_stay_apart(kafka, read):
    topics = [kafka.create_topic(), kafka.create_topic()]
    for topic in topics:
        kafka.produce(topic, flows([1], "an id"))
    assert set(read(source(kafka, topics, message_key=False)).wait_for_rows(2).keys) == set(topics)


def test_offsets_are_committed_only_after_the_receipt(kafka, read):
    topic = kafka.create_topic()
    first = read(source(kafka, topic)).wait_until_up()
    kafka.produce(topic, [*flows([1]), (None, "{broken")])
    wait_for(lambda: kafka.committed(topic, topic) == 2)
    first.withhold_receipts()
    kafka.produce(topic, flows([2]))
    first.wait_for_rows(2).stop()
    assert kafka.committed(topic, topic) == 2
    assert read(source(kafka, topic)).wait_for_rows(1).column("flow") == [2]


def test_the_saved_position_comes_before_the_commit(kafka, read):
    topic = kafka.create_topic()
    kafka.produce(topic, flows([1]))
    first = read(source(kafka, topic)).wait_for_rows(1)
    saved = first.position
    kafka.produce(topic, flows([2]))
    first.wait_for_rows(2).stop()
    assert kafka.committed(topic, topic) == 2
    assert read(source(kafka, topic), saved).wait_for_rows(1).column("flow") == [2]


def test_latest_starts_at_the_end_but_only_the_first_time(kafka, read):
    topic = kafka.create_topic()
    kafka.produce(topic, flows([1]))
    latest = source(kafka, topic, options={"auto.offset.reset": "latest"})
    first = read(latest)
    wait_for(lambda: first.position)
    first.stop()
    kafka.produce(topic, flows([2]))
    assert read(latest, first.position).wait_for_rows(1).column("flow") == [2]


def test_messages_deleted_unread_are_said(kafka, read, caplog):
    topic = kafka.create_topic()
    kafka.produce(topic, flows([0]))
    first = read(source(kafka, topic)).wait_for_rows(1)
    first.stop()
    kafka.produce(topic, flows(range(1, 6)))
    for answer in kafka.admin.delete_records([TopicPartition(topic, 0, 4)]).values():
        answer.result()
    assert read(source(kafka, topic), first.position).wait_for_rows(2).column("flow") == [4, 5]
    assert "3 messages were deleted" in caplog.text


def test_a_topic_is_followed_as_it_appears_grows_and_is_made_anew(kafka, read, caplog):
    topic = "comes-and-goes"
    reading = read(source(kafka, topic)).wait_until_down("waiting for the topic")
    kafka.produce(kafka.create_topic(topic), flows([1]))
    reading.wait_until_up().wait_for_rows(1)
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    kafka.produce(topic, flows([2]), partition=1)
    reading.wait_for_rows(2)
    kafka.delete_topic(topic)
    wait_for(lambda: (False, f"the topic {topic} was deleted") in reading.reports)
    kafka.produce(kafka.create_topic(topic), flows([3, 4, 5]))
    assert reading.wait_for_rows(5).column("flow") == [1, 2, 3, 4, 5]
    assert "created anew" in caplog.text


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_options_log_in_and_a_refusal_shows_no_password(kafka, read, capfd, mechanism):
    topic = kafka.create_topic()
    kafka.produce(topic, flows([1]))

    def log_in(password):
        options = {"security.protocol": "sasl_plaintext", "sasl.mechanism": mechanism}
        options |= {"sasl.username": USERNAME, "sasl.password": password}
        return read(source(kafka, topic, brokers=kafka.login_address, options=options))

    wrong, right = log_in(PASSWORD + "!"), log_in(PASSWORD)
    wrong.wait_until_down("Authentication failed")
    wait_for(lambda: len(right.reports) > 1)
    assert "Authentication failed" not in repr(right.reports)
    right.wait_for_rows(1)
    assert PASSWORD not in repr([wrong.reports, wrong.config, capfd.readouterr()])


def test_an_unknown_option_is_named(kafka, read):
    read(source(kafka, "any", options={"sasl.pasword": "x"})).wait_until_down("sasl.pasword")


def test_a_broker_that_goes_away_is_noticed(read):
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    mock = Kafka(f"127.0.0.1:{cluster.list_topics().brokers[1].port}")
    mock.produce("pumps", flows([1]))
    reading = read(source(mock, "pumps")).wait_until_up().wait_for_rows(1)
    del cluster
    reading.wait_until_down("Connect")
