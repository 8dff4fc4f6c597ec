from itertools import islice

from bsimon.monitor.cli.demo import demo_monitor
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.sources import simulated
from bsimon.monitor.sources.base import Delivery
from bsimon.monitor.storage.entries import Input
from bsimon.monitor.storage.settings import StoredSettings
from tests.support.daemon import RunningDaemon


def test_one_pump_alerts_within_a_minute_for_the_right_cause_and_recovers():
    blocks = simulated.FAULT_EVERY_SECONDS * simulated.ROWS_PER_SECOND // simulated.BLOCK_ROWS
    bodies = islice(simulated.plant_bodies(now=1.7e9), blocks)
    monitor = demo_monitor()
    pipeline = Pipeline(monitor.name, monitor, StoredSettings.of(monitor), blobs=None)
    alerts = pipeline.replay(Input(1.7e9, [Delivery("document", body) for body in bodies]))

    fired, resolved = alerts
    assert (fired.stream, resolved.stream, resolved.status) == ("pump-3", "pump-3", "resolved")
    assert (fired.causes[0].kind, fired.causes[0].feature) == ("volume", "vibration")
    assert simulated.FAULT_AFTER_SECONDS < fired.time / 1e9 - 1.7e9 < 60


def test_the_demo_prints_its_address_and_scores_every_pump(tmp_path):
    demo = RunningDaemon(["demo"], tmp_path / "log")
    try:
        demo.wait_until_ready()
        demo.wait_for(lambda: len(demo.scrape().select("bsimon_bsi")) == len(simulated.PUMPS), "scores")
        assert f"Open http://127.0.0.1:{demo.port}/" in demo.log
        assert demo.stop() == 0
    finally:
        demo.kill()
