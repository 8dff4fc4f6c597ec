import subprocess
import sys

import pytest

from bsimon.monitor.config.load import load_config
from bsimon.monitor.config.spans import parse_span
from bsimon.monitor.errors import UserError
from bsimon.monitor.sources import remote

PROMETHEUS = "{type: prometheus, url: 'http://127.0.0.1', queries: {a: up}, step: 1h}"


def load(tmp_path, source):
    path = tmp_path / "config.yaml"
    path.write_text(f"monitors:\n  - name: pumps\n    source: {source}\n")
    return load_config(path).monitors[0].source


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{type: mqtt, url: 'http://ann:hush@127.0.0.1', topic: a}", "mqtt://HOST:PORT"),
        ("{type: mqtt, url: 'mqtt://ann:hush', topic: a}", "mqtt://HOST:PORT"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topic: a, password: hush}", "no username"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topic: 'a/#/b'}", "# the last"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topic: 'a/{pump}'}", "{key}"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topic: ['a/+/c', 'a/b/#']}", "overlap"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topic: a, tls: {}}", "mqtts://"),
        ("{type: mqtt, url: 'mqtts://127.0.0.1', topic: a, tls: {ca: config.yaml}}", "PEM"),
        ("{type: mqtt, url: 'mqtt://127.0.0.1', topik: a}", "nearest known key is 'topic'"),
        ("{type: kafka, brokers: 'ann:hush@127.0.0.1:9092', topic: a}", "HOST:PORT"),
        (
            "{type: kafka, brokers: '127.0.0.1', topic: a, options: {enable.auto.commit: true}}",
            "cannot be set",
        ),
        ("{type: kafka, brokers: '127.0.0.1', topic: a, options: {sasl.password:hush}}", "NAME: VALUE"),
        ("{type: kafka, brokers: '127.0.0.1', topic: a, options: {sasl.password=hush}}", "NAME: VALUE"),
        ("{type: kafka, brokers: '127.0.0.1', topic: a, options: {sasl.mechanism: AWS_MSK_IAM}}", "SCRAM"),
        ("{type: kafka, brokers: '127.0.0.1', topic: a, options: {sasl.mechanisms: OAUTHBEARER}}", "oidc"),
        ("{type: opcua, url: 'opc.tcp://ann:hush@127.0.0.1', nodes: [Pump1]}", "not a node id"),
        ("{type: prometheus, url: 'ann:hush@127.0.0.1', queries: {a: up}}", "http://"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {}}", "must not be empty"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: [up]}", "dictionary"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {Time: up}}", "name of their own"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {job: up}, key: job}", "name of their own"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {a: up}, step: 60}", "unit of time"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {a: up}, step: 0s}", "more than zero"),
        ("{type: prometheus, url: 'http://127.0.0.1', queries: {a: up}, step: 1500ms}", "whole number"),
        (PROMETHEUS + "\n    fields: {key: instance}", "its own `key`"),
        (PROMETHEUS + "\n    fields: {context: b}", "the queries are a"),
        (PROMETHEUS + "\n    format: csv", "no `format`"),
    ],
)
def test_a_mistake_is_named_and_no_secret_shown(tmp_path, source, words):
    with pytest.raises(UserError) as error:
        load(tmp_path, source)
    assert words in str(error.value)
    assert "hush" not in str(error.value)


def test_a_long_step_is_no_silence(tmp_path):
    load(tmp_path, PROMETHEUS)
    (monitor,) = load_config(tmp_path / "config.yaml").monitors
    assert monitor.alerts.stale_after == parse_span("10h")


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"line 3.*\[kafka\]"):
        load(tmp_path, "{type: kafka, brokers: '127.0.0.1', topic: a}")


def test_settings_import_no_client():
    code = (
        "import sys, monitor.sources; print({'paho', 'confluent_kafka', 'asyncua', 'numpy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
