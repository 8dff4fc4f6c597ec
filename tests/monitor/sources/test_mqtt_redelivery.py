import base64
import zlib

from bsimon.monitor.sources.mqtt.redelivery import RECEIVE_MAXIMUM, Arrival, Redeliveries
from tests.support.broker_crashes import Connected
from tests.support.proxy import Proxy
from tests.support.readings import monitor_yaml, readings


def message(mid, topic="a/flow", payload=b"1", dup=False):
    return Arrival(topic, payload, mid, 1, dup, False, 0)


def restarted(*batches, position=None):
    """What recognises repeats after a crash, given the batches that were stored before it."""
    position = dict(position or {})
    redeliveries = Redeliveries(position)
    for batch in batches:
        assert not any(map(redeliveries.is_repeat, batch))
        position |= redeliveries.changes()
    redeliveries = Redeliveries(position)
    redeliveries.reconnect(resumed=True)
    return redeliveries


def test_messages_whose_acknowledgements_were_lost_count_once_after_a_kill(mosquitto, tmp_path):
    broker = mosquitto("log_type all").start()
    messages = [("plant", line) for line in readings(351).write_ndjson().splitlines()]
    with Proxy(broker.port) as proxy:
        source = f"{{type: mqtt, url: 'mqtt://127.0.0.1:{proxy.port}', topic: plant, keep_alive: 600}}"
        with Connected(tmp_path / "daemon", "monitors:\n" + monitor_yaml(source)) as subject:
            for sent in range(50, 351, 50):
                broker.publish(messages[sent - 50 : sent])
                subject.daemon.wait_for_metric("bsimon_rows_total", sent)
                subject.daemon.wait_for(lambda: broker.log.count("Received PUBACK from bsimon") == 50)
                proxy.is_deaf = True
            subject.daemon.kill()
            proxy.is_deaf = False
            subject.start()
            broker.publish(messages[350:])
            subject.daemon.wait_for(lambda: broker.log.count("Received PUBACK from bsimon") == 351)
            assert subject.outcome(351)["counts"] == (351, {})


def test_a_packet_id_used_again_for_an_equal_payload_on_another_topic_is_a_new_message():
    redeliveries = restarted([message(1, "a/flow"), message(2, "a/flow")])
    assert not redeliveries.is_repeat(message(1, "b/flow", dup=True))
    assert redeliveries.is_repeat(message(2, "a/flow", dup=True))


def test_only_the_latest_message_under_a_packet_id_can_come_again():
    redeliveries = restarted([message(1, payload=b"on")], [message(1, payload=b"off")])
    assert not redeliveries.is_repeat(message(1, payload=b"on", dup=True))


def test_a_full_window_is_recognised_and_an_equal_message_after_the_ids_wrap_is_new():
    sent = [message(number % 65_535 + 1) for number in range(70_000)]
    redeliveries = restarted(sent[:40_001], sent[40_001:69_990], sent[69_990:])
    assert all(redeliveries.is_repeat(each._replace(dup=True)) for each in sent[-RECEIVE_MAXIMUM:])
    assert not redeliveries.is_repeat(message(sent[-1].mid + 1, dup=True))


def test_a_new_session_repeats_nothing():
    redeliveries = restarted([message(1)])
    redeliveries.reconnect(resumed=False)
    redeliveries.reconnect(resumed=True)
    assert not redeliveries.is_repeat(message(1, dup=True))


def test_the_marks_of_the_first_release_are_recognised():
    stored = {"marks": base64.b64encode(zlib.crc32(b"1", 7).to_bytes(4, "little")).decode()}
    redeliveries = restarted(position=stored)
    assert [redeliveries.is_repeat(message(mid, dup=True)) for mid in (7, 8)] == [True, False]
