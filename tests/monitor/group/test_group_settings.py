import pytest
import yaml

from bsimon.monitor.config.load import load_config
from bsimon.monitor.sources.kafka import KafkaSource, is_shared
from tests.support.programs import ROOT


@pytest.mark.parametrize(
    ("topic", "state_topic", "words"),
    [("a", "a", "not its topic"), (["a", "b"], "c", "only one topic"), ("a", "no good", "is not a topic")],
)
def test_a_state_topic_that_cannot_work_is_refused(topic, state_topic, words):
    with pytest.raises(ValueError, match=words):
        KafkaSource(type="kafka", brokers="127.0.0.1:9092", topic=topic, state_topic=state_topic)


def test_the_kubernetes_manifest_runs_a_shared_monitor_on_the_port_that_it_probes(tmp_path, monkeypatch):
    manifest = yaml.safe_load_all((ROOT / "deploy/kubernetes/bsimon.yaml").read_text())
    objects = {each["kind"]: each for each in manifest}
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    monkeypatch.setenv(container["env"][0]["name"], "a-token-that-is-long-enough")
    (path := tmp_path / "bsimon.yaml").write_text(objects["ConfigMap"]["data"]["bsimon.yaml"])
    config = load_config(path)
    assert is_shared(config.monitors[0].source)
    assert (config.listen.port, config.state_path) == (container["ports"][0]["containerPort"], None)
