import json
import signal
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager

import pytest
import trustme

from bsimon.monitor.sources.mqtt import connection
from bsimon.monitor.sources.mqtt.topics import Pattern, route
from tests.support.programs import require, wait_for

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])


def source(broker, topic="plant/+/telemetry", **settings):
    return {"type": "mqtt", "url": broker.url, "topic": topic} | settings


def flows(values, topic="plant/a/telemetry"):
    return [(topic, json.dumps({"flow": value})) for value in values]


@contextmanager
def old_broker(refusal, grant):
    """Speaks just enough 3.1.1 to answer a login and a subscription. Yields its URL."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while head := self.rfile.read(2):
                body = self.rfile.read(head[1])
                if head[0] == 0x10 and body[6] == 5:
                    return self.wfile.write(refusal)
                self.wfile.write(b"\x20\x02\0\0" if head[0] == 0x10 else b"\x90\x03" + body[:2] + grant)
            return None

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize(
    ("patterns", "topic", "readings", "expected"),
    [
        (["plant/telemetry"], "plant/telemetry", False, ("", "")),
        (["plant/+/telemetry"], "plant/p7/telemetry", False, ("p7", "")),
        (["plant/#"], "plant/hall/p7", False, ("hall/p7", "")),
        (["plant/p1/data", "plant/p2/data"], "plant/p2/data", False, ("p2", "")),
        (["north/+", "south/+"], "south/p7", False, ("south/p7", "")),
        (["$share/team/plant/+"], "plant/p7", False, ("p7", "")),
        (["+/{key}/+"], "plant/p7/data", False, ("p7", "")),
        (["plant/p7/+"], "plant/p7/flow", True, ("", "flow")),
        (["plant/#"], "plant/p7/flow", True, ("p7", "flow")),
        (["plant/+/flow", "plant/+/heat"], "plant/p7/heat", True, ("p7", "heat")),
        (["home/+/state"], "home/humidity/state", True, ("", "humidity")),
        (["{feature}/+"], "flow/p7", True, ("p7", "flow")),
        (["plant/{key}/{feature}/#"], "plant/p7/motor/amps", True, ("p7", "motor.amps")),
    ],
)
def test_topics_name_streams_and_sensors(patterns, topic, readings, expected):
    assert route([Pattern.parse(pattern) for pattern in patterns], topic, readings)[1:] == expected


@VERSIONS
def test_machines_under_a_wildcard_stay_apart(mosquitto, read, version):
    broker = mosquitto().start()
    reading = read(source(broker, version=version)).wait_until_up()
    broker.publish(flows([1.5], "plant/a/telemetry") + flows([2.5], "plant/b/telemetry"))
    assert reading.wait_for_rows(2).keys == ["a", "b"]
    assert reading.reports[-1][1].endswith(f"MQTT {version}")


@pytest.mark.parametrize(
    "payload", ['{"pump": "p7", "flow": 1.5}', "pump,flow\np7,1.5", "m,pump=p7 flow=1.5"]
)
def test_a_key_in_any_format_comes_before_the_topic(mosquitto, read, payload):
    broker = mosquitto().start()
    reading = read(source(broker), fields={"key": "pump"}).wait_until_up()
    broker.publish([("plant/gateway/telemetry", payload)])
    assert (reading.wait_for_rows(1).keys, reading.column("flow")) == (["p7"], [1.5])


def test_properties_are_passed_over(mosquitto, read):
    broker = mosquitto().start()
    reading = read(source(broker)).wait_until_up()
    publish = [require("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(broker.port), "-V", "5", "-q", "2"]
    note = ["-D", "publish", "user-property", "note", "long" * 100]
    subprocess.run([*publish, *note, "-t", "plant/a/telemetry", "-m", '{"flow": 1.5}'], check=True)
    assert reading.wait_for_rows(1).payloads == [b'{"flow": 1.5}']


def test_bare_numbers_are_joined_into_rows(mosquitto, read):
    broker = mosquitto().start()
    reading = read(source(broker, "plant/#")).wait_until_up()
    broker.publish(
        (f"plant/{pump}/{sensor}", str(start + step))
        for step in range(4)
        for pump, sensor, start in [
            ("a", "flow", 10),
            ("a", "heat", 20),
            ("b", "flow", 30),
            ("b", "heat", 40),
        ]
    )
    assert reading.wait_for_rows(6).keys == ["a", "b"] * 3
    assert reading.column("flow") == [10, 30, 11, 31, 12, 32]
    assert reading.column("heat") == [20, 40, 21, 41, 22, 42]


@pytest.mark.parametrize("stray", ["42", "online", "not a record"])
def test_a_stray_first_message_does_not_spoil_the_records(mosquitto, read, stray):
    broker = mosquitto().start()
    broker.publish([("plant/a/status", stray)], retain=True)
    reading = read(source(broker, "plant/#")).wait_until_up()
    broker.publish(flows([1.5, 2.5]))
    assert reading.wait_for_rows(2).column("flow") == [1.5, 2.5]


@VERSIONS
def test_a_retained_message_counts_once(mosquitto, read, version):
    broker = mosquitto()
    broker.start().publish(flows([1]), retain=True)
    first = read(source(broker, version=version)).wait_for_rows(1)
    broker.publish(flows([2]), retain=True)
    first.wait_for_rows(2).stop()
    second = read(source(broker, version=version), first.position).wait_until_up()
    broker.publish(flows([3]))
    assert first.column("flow") + second.wait_for_rows(1).column("flow") == [1, 2, 3]


def test_it_outlasts_a_broker_that_comes_late_and_restarts(mosquitto, read):
    broker = mosquitto("persistence true")
    reading = read(source(broker)).wait_until_down("cannot connect")
    broker.start().publish(flows([1]), retain=True)
    reading.wait_until_up().wait_for_rows(1)
    broker.stop()
    reading.wait_until_down()
    broker.start().publish(flows([2]))
    reading.wait_until_up()
    broker.publish(flows([3]))
    assert reading.wait_for_rows(3).column("flow") == [1, 2, 3]
    assert reading.reports[-1][1].endswith("MQTT 5")


def test_a_lost_session_is_said_and_made_anew(mosquitto, read, caplog):
    broker = mosquitto().start()
    reading = read(source(broker)).wait_until_up()
    broker.stop()
    reading.wait_until_down()
    broker.start()
    reading.wait_until_up()
    broker.publish(flows([1]))
    reading.wait_for_rows(1)
    assert "lost the session" in caplog.text


@VERSIONS
@pytest.mark.parametrize("was_saved", [False, True])
def test_messages_without_a_receipt_come_again_and_count_once(mosquitto, read, version, was_saved):
    broker = mosquitto().start()
    first = read(source(broker, version=version)).wait_until_up()
    first.withhold_receipts()
    broker.publish(flows([1]))
    first.wait_for_rows(1).stop()
    broker.publish(flows([1, 2]))
    second = read(source(broker, version=version), first.position if was_saved else None)
    wait_for(lambda: len(second.rows) and second.column("flow")[-1] == 2)
    assert second.column("flow") == ([1, 2] if was_saved else [1, 1, 2])


def test_what_a_monitor_refuses_stays_with_the_broker(mosquitto, read):
    broker = mosquitto().start()
    first = read(source(broker)).wait_until_up()
    first.withhold_receipts()
    broker.publish(flows([1]))
    first.wait_for_rows(1).release_receipts("refused")
    first.stop()
    broker.publish(flows([2]))
    assert read(source(broker)).wait_for_rows(2).column("flow") == [1, 2]


def test_two_monitors_of_one_topic_have_their_own_sessions(mosquitto, read):
    broker = mosquitto().start()
    readings = [read(source(broker), name=name).wait_until_up() for name in ("short", "long")]
    broker.publish(flows([1]))
    assert len({reading.wait_for_rows(1).position["client_id"] for reading in readings}) == 2


def test_a_topic_that_left_the_config_is_no_longer_read(mosquitto, read):
    broker = mosquitto().start()
    read(source(broker, "old")).wait_until_up().stop()
    reading = read(source(broker, "new")).wait_until_up()
    broker.publish(flows([1], "old") + flows([2], "new"))
    assert reading.wait_for_rows(1).column("flow") == [2]


def test_a_stalled_monitor_keeps_its_connection(mosquitto, read):
    broker = mosquitto("log_type all").start()
    reading = read(source(broker, keep_alive=2)).wait_until_up()
    reading.withhold_receipts()
    broker.publish(flows(range(500)))
    wait_for(lambda: broker.log.count("PINGREQ from bsimon") >= 2, "two periods of keep-alive")
    assert "Received PUBACK" not in broker.log
    reading.release_receipts()
    assert reading.wait_for_rows(500).column("flow") == list(range(500))
    assert [up for up, _ in reading.reports] == [False, True]


def test_past_the_bound_on_memory_messages_wait_at_the_broker(mosquitto, read, monkeypatch):
    monkeypatch.setattr(connection, "MOST_HELD_BYTES", 10_000)
    broker = mosquitto().start()
    reading = read(source(broker)).wait_until_up()
    reading.withhold_receipts()
    broker.publish(flows(range(900)))
    assert len(reading.wait_for_rows(1).rows) < 50
    reading.release_receipts()
    assert reading.wait_for_rows(900).column("flow") == list(range(900))


def test_a_frozen_broker_is_noticed(mosquitto, read):
    broker = mosquitto().start()
    reading = read(source(broker, keep_alive=1)).wait_until_up()
    broker.process.send_signal(signal.SIGSTOP)
    try:
        reading.wait_until_down("stopped answering")
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert reading.wait_until_up().reports[-1][1].endswith("MQTT 5")


def test_tls_and_login_are_checked_and_the_password_never_shows(mosquitto, read, tmp_path):
    authority, password = trustme.CA(), "p@ss/w#rd"
    ca, own, users = (str(tmp_path / name) for name in ("ca.pem", "own.pem", "users"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    subprocess.run([require("mosquitto_passwd"), "-b", "-c", users, "ann", password], check=True)
    lines = [f"cafile {ca}", f"certfile {own}", f"keyfile {own}", "require_certificate true"]
    broker = mosquitto(*lines, f"password_file {users}").start()

    def secure(password, **tls):
        return read(source(broker, url=f"mqtts://ann:{password}@127.0.0.1:{broker.port}", tls=tls))

    distrustful = secure(password, cert=own).wait_until_down("certificate verify failed")
    mistaken = secure(password + "!", ca=ca, cert=own).wait_until_down("refused the login")
    mistaken.stop()
    right = secure(password, ca=ca, cert=own).wait_until_up()
    broker.publish(flows(range(500)), lambda client: client.tls_set(ca, own))
    assert right.wait_for_rows(500).column("flow") == list(range(500))
    assert "p@ss" not in repr([(each.reports, each.config) for each in (distrustful, mistaken, right)])


@pytest.mark.parametrize("refusal", [b"\x20\x02\0\x01", b""])
def test_a_broker_without_version_5_is_spoken_to_in_3_1_1(read, refusal):
    with old_broker(refusal, b"\x01") as url:
        reading = read({"type": "mqtt", "url": url, "topic": "plant"}).wait_until_up()
        assert reading.reports[-1][1].endswith("MQTT 3.1.1")


def test_a_refused_subscription_is_down(read):
    with old_broker(b"", b"\x80") as url:
        reading = read({"type": "mqtt", "url": url, "topic": "plant", "version": "3.1.1"})
        reading.wait_until_down("refused 'plant'")
        assert not any(up for up, _ in reading.reports)


def test_a_broker_with_the_rules_of_aws_iot_is_read(read, tmp_path, caplog):
    """It wants ALPN, hangs up on over eight filters in a request, and keeps a session for an hour."""
    authority, context, requests = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    context.set_alpn_protocols(["x-amzn-mqtt-ca"])

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.connection.selected_alpn_protocol() and (head := self.rfile.read(2)):
                body = self.rfile.read(head[1])
                if (filters := body.count(b"p/")) > 8:
                    return
                requests.append((head[0], filters))
                if head[0] == 0x10:
                    self.wfile.write(b"\x20\x08\0\0\x05\x11" + (3600).to_bytes(4))
                elif head[0] == 0x82:
                    self.wfile.write(bytes([0x90, 3 + filters]) + body[:2] + b"\0" + b"\x01" * filters)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.socket = True, context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url, topics = f"mqtts://127.0.0.1:{server.server_address[1]}", [f"p/{n}" for n in range(30)]
        settings = {"type": "mqtt", "url": url, "topic": topics[:20], "tls": {"ca": ca}}
        reading = read(settings | {"alpn": "x-amzn-mqtt-ca"}, {"filters": topics[20:]}).wait_until_up()
        assert requests == [(0x10, 0), (0xA2, 8), (0xA2, 2), (0x82, 8), (0x82, 8), (0x82, 4)]
        reading.stop()
        server.shutdown()
    assert "keeps the session for 3600 s, not 604800 s" in caplog.text
