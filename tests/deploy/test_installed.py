"""bsimon as it is deployed: the image, and the unit on that image's files. They take minutes to build."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.deploy.image import Image
from tests.support.daemon import RunningDaemon, Scrape
from tests.support.programs import ROOT, free_port, run_bsimon
from tests.support.readings import readings

BOOTED = Path(__file__).with_name("booted")
TOKEN = "only-for-this-test"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield Image(folder)
    shutil.rmtree(folder)


@contextmanager
def container(image, state, log):
    (volume,) = image.config["Volumes"]
    runner = image.runner(f"--bind={state}:{volume}", BSIMON_TOKEN=TOKEN, NUMBA_DEBUG_CACHE=1)
    daemon = RunningDaemon(image.config["Cmd"], log, command=[*runner, *image.config["Entrypoint"]])
    try:
        yield daemon.wait_until_ready()
    finally:
        status = daemon.stop()
    assert status == 0, daemon.log


def check_health(image, port):
    runner = image.runner(BSIMON_HEALTH_URL=f"http://127.0.0.1:{port}/-/healthy")
    command = [*runner, *image.config["Healthcheck"]["Test"][1:]]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_a_read_only_container_alerts_without_compiling_and_keeps_its_state(image, tmp_path):
    user = int(image.config["User"].partition(":")[0])
    assert user != 0
    state = tmp_path / "state"
    state.mkdir()
    os.chown(state, user, user)
    rows = readings(3000, fault_from=2600).drop("pump").write_csv()

    with container(image, state, tmp_path / "first.log") as daemon:
        assert daemon.post("/ingest/default", rows, {"Authorization": f"Bearer {TOKEN}"}).status == 200
        assert daemon.scrape().value("bsimon_alerting") == 1
        health = check_health(image, daemon.port)
        assert health.returncode == 0, health.stderr
    assert "data loaded from '/opt/bsimon/" in daemon.log
    assert "compiling" not in daemon.log

    with container(image, state, tmp_path / "second.log") as daemon:
        assert daemon.scrape().value("bsimon_alerting") == 1


def test_the_health_check_fails_without_a_daemon(image):
    health = check_health(image, free_port())
    assert health.returncode == 1
    assert "refused" in health.stderr


def test_the_image_s_kernels_are_not_tied_to_the_processor_that_built_them(image):
    from llvmlite.binding import get_host_cpu_features

    indices = [path.read_bytes() for path in (image.root / "opt/bsimon").rglob("*.nbi")]
    assert indices
    assert not any(get_host_cpu_features().flatten().encode() in index for index in indices)


def test_the_image_has_the_library_of_every_source(image):
    for name in ("mqtt", "kafka", "opcua"):
        runner = [*image.runner(f"--bind-ro={ROOT}/configs:/mnt"), *image.config["Entrypoint"]]
        checked = run_bsimon("check", f"/mnt/{name}.yaml", command=runner, stdin=subprocess.DEVNULL)
        assert checked.returncode == 0, checked.stderr


@pytest.fixture(scope="module")
def seen(image, tmp_path_factory):
    """What booted/scenario.py saw of the unit under a real systemd."""
    results, units = tmp_path_factory.mktemp("results"), image.root / "etc/systemd/system"
    readings().drop("pump").write_csv(results / "rows.csv")
    (units / "bsimon.service.d").mkdir()
    shutil.copy(ROOT / "deploy/systemd/bsimon.service", units)
    shutil.copy(BOOTED / "scenario.service", units)
    shutil.copy(BOOTED / "impatient.conf", units / "bsimon.service.d")
    # These kernels were compiled for the image's stand-in processor.
    cpu = "x86-64-v3" if os.uname().machine == "x86_64" else "generic"
    (image.root / "etc/bsimon/environment").write_text(f"NUMBA_CPU_NAME={cpu}\nNUMBA_CPU_FEATURES=\n")
    config = image.root / "etc/bsimon/bsimon.yaml"
    original = config.read_bytes()
    try:
        image.boot("scenario.service", f"--bind={results}:/results", f"--bind-ro={BOOTED}:/booted")
    finally:
        config.write_bytes(original)
    journal = (results / "journal").read_text()
    assert not (results / "errors").read_text(), journal
    return json.loads((results / "seen.json").read_text()) | {"journal": journal}


def test_the_unit_becomes_ready_and_scores_in_its_sandbox(seen):
    assert seen["user"] != 0
    metrics = Scrape(seen["metrics"])
    assert 0 < metrics.value("bsimon_bsi") <= 1
    assert metrics.value("process_resident_memory_bytes") > 0
    assert "compiling" not in seen["journal"]


def test_the_unit_reloads_in_place_and_a_bad_config_fails_the_reload(seen):
    assert (seen["good reload"], seen["bad reload"], seen["same process"]) == (0, 1, True)
    assert "two monitors are named 'twice'" in seen["journal"]


def test_the_watchdog_spares_a_long_job_and_restarts_one_that_hangs(seen):
    assert seen["spared while busy"]
    assert seen["restarts"] == 1
    assert "Watchdog timeout" in seen["journal"]
    assert "in tick_or_hang" in seen["journal"]


def test_the_unit_keeps_its_state_and_stops_cleanly(seen):
    assert Scrape(seen["metrics after"]).value("bsimon_bsi") == Scrape(seen["metrics"]).value("bsimon_bsi")
    assert seen["result"] == "success"
