"""`stored/topics-1.xz` holds an input topic and its state topic, as release 0.1.0 left them at a kill -9.

The checkpoint has 700 rows of two pumps, and the input 960. The webhook has had the alert of pump-0. That of
pump-1 is queued, because the webhook was down.
"""

import asyncio
import lzma
from pathlib import Path

import msgspec

from bsimon.monitor.sources.kafka.cluster import Cluster
from tests.support.broker_crashes import records
from tests.support.group import incidents
from tests.support.readings import monitor_yaml
from tests.support.receivers import Receiver
from tests.support.runtime import notifying, running, snapshot, until


def test_the_topics_of_the_first_release_open_whole(kafka, tmp_path, monkeypatch):
    stored = msgspec.msgpack.decode(
        lzma.decompress((Path(__file__).parent / "stored/topics-1.xz").read_bytes())
    )
    kafka.produce(kafka.create_topic("released"), stored["input"])
    kafka.produce(kafka.create_topic("released-state", config={"cleanup.policy": "compact"}), stored["state"])
    monkeypatch.setattr(Cluster, "_identify", lambda *_: stored["id"])  # A topic's id cannot be chosen.
    names = "topic: released, group: released, state_topic: released-state"
    source = f"{{type: kafka, brokers: '{kafka.address}', {names}}}"

    def drifts(hook):
        return [(each["stream"], each["status"]) for each in hook.alerts if each["kind"] == "drift"]

    async def scenario(hook):
        async with running(tmp_path, notifying(hook, "monitors:\n" + monitor_yaml(source))) as daemon:
            await until(lambda: snapshot(daemon).rows.tolist() == [960, 960] and hook.alerts)
            assert {alert.stream for alert in snapshot(daemon).firing} == {"pump-0", "pump-1"}
            assert (drifts(hook), hook.alerts[0]["sequence"]) == ([("pump-1", "firing")], 2)
            await asyncio.to_thread(kafka.produce, "released", records(incidents(2, 1500)[1920:]))
            await until(lambda: ("pump-0", "resolved") in drifts(hook))
            assert ("pump-0", "firing") not in drifts(hook)

    with Receiver() as hook:
        asyncio.run(scenario(hook))
