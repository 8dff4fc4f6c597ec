"""Restarts and reloads of a daemon in this process."""

import errno
import os
import tarfile
import time
from pathlib import Path

import pytest

from bsimon.monitor.config.load import load_config
from bsimon.monitor.errors import UserError
from bsimon.monitor.runtime.daemon import Daemon
from bsimon.monitor.sources.base import Delivery, Messages
from bsimon.monitor.storage.checkpoints import FORMAT
from bsimon.monitor.storage.entries import Relearn
from tests.support.readings import monitor_yaml
from tests.support.runtime import (
    PUMPS,
    TABLE,
    copy_as_if_killed,
    post,
    running,
    scores,
    snapshot,
    until,
    worker,
)

STORED = Path(__file__).with_name("stored")


def test_messages_and_their_position_survive(play):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            messages = Messages(TABLE[:10].write_ndjson().encode().splitlines())
            await (await worker(daemon).ingress.deliver(Delivery("messages", b"", {"at": 9}, None, messages)))
            copy_as_if_killed(first, copy)
        for folder in (first, copy):
            async with running(folder) as daemon:
                assert snapshot(daemon).accepted == 10
                assert worker(daemon).ingress.position == {"at": 9}

    play(scenario)


def test_the_journal_is_scored_under_the_settings_of_its_time(play):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:1400])
            copy_as_if_killed(first, copy)
        async with running(copy, PUMPS.replace("time: ts", "time: stamp")) as daemon:
            await post(daemon, TABLE[1400:1500].rename({"ts": "stamp"}))
            assert snapshot(daemon).accepted == 1500

    play(scenario)


def test_a_reload_and_a_relearning_survive_a_kill(play):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:1400])
            (first / "config.yaml").write_text(PUMPS.replace("size: 100", "size: 200"))
            assert await daemon.reload() == ["pumps was changed"]
            assert not snapshot(daemon).learning.any()
            await daemon.monitors["pumps"].execute(Relearn(time.time(), ["b"]))
            await post(daemon, TABLE[1400:3000])
            copy_as_if_killed(first, copy)
            async with running(copy) as recovered:
                assert scores(recovered) == scores(daemon)

    play(scenario)


def test_a_reload_leaves_unchanged_monitors_alone_and_keeps_the_state_of_removed_ones(play, caplog):
    both = PUMPS + monitor_yaml(name="fans")

    async def scenario(first, _):
        async with running(first, both) as daemon:
            await post(daemon, TABLE[:1400])
            await post(daemon, TABLE[:1400], "fans")
            before = snapshot(daemon)
            (first / "config.yaml").write_text("listen: 1\n" + both.replace("fans", "vents"))
            assert await daemon.reload() == [
                "`listen` needs a restart",
                "fans was removed, and its state is kept",
                "vents was started",
            ]
            assert snapshot(daemon) is before
            assert "no monitor is named 'fans' now" in caplog.text
            (first / "config.yaml").write_text(both)
            await daemon.reload()
            assert scores(daemon, "fans") == scores(daemon)

    play(scenario)


@pytest.mark.parametrize(
    "bad", ["monitors: [", PUMPS + "    windw: 1", PUMPS.replace("{size: 600}", "{file: empty.csv}")]
)
def test_a_bad_config_leaves_the_old_one_running(play, bad):
    async def scenario(first, _):
        async with running(first, PUMPS + monitor_yaml(name="fans")) as daemon:
            (first / "empty.csv").touch()
            (first / "config.yaml").write_text(bad)
            with pytest.raises(UserError, match="The old config is still running"):
                await daemon.reload()
            assert not daemon.is_reload_successful
            assert (await post(daemon, TABLE[:10], "fans")).accepted == 10

    play(scenario)


def test_a_followed_file_keeps_its_header_through_a_reload_and_is_read_again_once_it_can_be(play):
    config = "monitors:\n" + monitor_yaml("{type: file, path: rows.csv}")

    async def scenario(first, _):
        async with running(first, config.replace("key: pump", "key: misspelt")) as daemon:
            TABLE[:100].write_csv(first / "rows.csv")
            await until(lambda: snapshot(daemon).rejected)
            (first / "config.yaml").write_text(config)
            await daemon.reload()
            await until(lambda: snapshot(daemon).accepted == 100)
            (first / "config.yaml").write_text(config.replace("key: pump", "key: pump, timezone: UTC"))
            await daemon.reload()
            with (first / "rows.csv").open("a") as file:
                file.write(TABLE[100:200].write_csv(include_header=False))
            await until(lambda: snapshot(daemon).accepted == 200)

    play(scenario)


def test_a_monitor_that_cannot_start_stops_no_other_and_starts_once_mended(play):
    config = PUMPS + monitor_yaml(name="fans").replace("{size: 600}", "{file: healthy.csv}")

    async def scenario(first, _):
        first.mkdir()
        (first / "healthy.csv").touch()
        async with running(first, config) as daemon:
            assert [bool(status.problem) for status in daemon.statuses()] == [False, True]
            assert (await post(daemon, TABLE[:10])).accepted == 10
            assert (await post(daemon, TABLE[:10], "fans")).outcome == "refused"
            TABLE[:1200].write_csv(first / "healthy.csv")
            assert await daemon.reload() == ["fans was started"]
            assert (await post(daemon, TABLE[:10], "fans")).accepted == 10

    play(scenario)


def test_nothing_is_acknowledged_that_could_not_be_synced(play, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", fail)
                assert [(await post(daemon, TABLE[:10], key="k")).outcome for _ in "ab"] == ["refused"] * 2
                assert [(await post(daemon, TABLE[10:20])).outcome for _ in "ab"] == ["refused"] * 2
            assert (await post(daemon, TABLE[:10], key="k")).outcome == "scored"
            assert (await post(daemon, TABLE[10:20])).outcome == "scored"
            assert (snapshot(daemon).accepted, sum(snapshot(daemon).rejected.values())) == (20, 0)

    play(scenario)


def test_time_spent_down_makes_no_stream_stale(play, monkeypatch):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:1400])
            copy_as_if_killed(first, copy)
        next_week = snapshot(daemon).last_seen.max() + 7 * 86_400
        monkeypatch.setattr("time.time", lambda: float(next_week))
        for folder in (first, copy):
            async with running(folder) as daemon:
                assert not snapshot(daemon).stale.any()

    play(scenario)


def test_where_state_goes_by_default(tmp_path, monkeypatch):
    path = tmp_path / "plant.yaml"
    path.write_text(PUMPS)
    assert load_config(path).state_path == tmp_path / "plant.yaml.state"
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/bsimon:/var/lib/other")
    assert load_config(path).state_path == Path("/var/lib/bsimon")
    path.write_text("state_dir: none\n" + PUMPS)
    assert load_config(path).state_path is None
    path.write_text("state_dir: plant.yaml/state\n" + PUMPS)
    with pytest.raises(UserError, match="cannot keep state in"):
        Daemon(load_config(path))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_directory_of_each_format_opens(play, version):
    """stored/make.py says what it holds."""

    async def scenario(first, _):
        with tarfile.open(STORED / f"state-{version}.tar.xz") as stored:
            stored.extractall(first, filter="data")
        async with running(first) as daemon:
            assert daemon.statuses()[0].storage.damage == 0
            assert snapshot(daemon).rows.tolist() == [720, 720, 50]
            assert snapshot(daemon).learning.tolist() == [False, False, True]
            assert (await post(daemon, TABLE[:1400], key="checkpointed")).repeated
            assert (await post(daemon, TABLE[1400:1440], key="journalled")).repeated
            await post(daemon, TABLE[1440:2400])
            assert "b" in [alert.stream for alert in snapshot(daemon).firing]

    play(scenario)


def test_a_missing_last_segment_of_the_journal_is_reported(play, caplog):
    async def scenario(first, copy):
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:1400])
        async with running(first) as daemon:
            await post(daemon, TABLE[1400:1700])
            copy_as_if_killed(first, copy)
        (last := max(copy.rglob("journal-*"))).unlink()
        for damage in (1, 0):
            async with running(copy) as daemon:
                assert (snapshot(daemon).accepted, daemon.statuses()[0].storage.damage) == (1400, damage)
        assert f"{last} is missing" in caplog.text

    play(scenario)
