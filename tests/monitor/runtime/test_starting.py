"""Posts that arrive while a monitor starts, as when it has to compile."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from bsimon.monitor.config.load import load_config
from bsimon.monitor.runtime.daemon import Daemon
from tests.support.readings import monitor_yaml
from tests.support.receivers import Receiver
from tests.support.runtime import (
    PUMPS,
    TABLE,
    copy_as_if_killed,
    notifying,
    post,
    running,
    scores,
    snapshot,
    stalled,
    until,
)


@asynccontextmanager
async def stuck_in_starting(folder, method):
    daemon = Daemon(load_config(folder / "config.yaml"))
    try:
        with stalled(method) as is_stuck:
            starting = asyncio.create_task(daemon.start())
            assert await is_stuck()
            yield daemon
            assert not daemon.is_ready
        await starting
    finally:
        await daemon.stop()


async def hurried_post(daemon, rows, **options):
    await daemon.monitors[options.get("monitor", "pumps")].workers[0].ingress.wait_for_room()
    return await post(daemon, rows, patience=0.05, **options)


@pytest.mark.parametrize("method", ["load", "ingest"], ids=["checkpoint", "journal"])
def test_a_post_during_recovery_is_stored_in_order_and_counts_once(play, method):
    async def scenario(first, copy):
        async with running(first.with_name("unbroken"), PUMPS) as daemon:
            await post(daemon, TABLE)
            expected = scores(daemon)
        async with running(first, PUMPS) as daemon:
            await post(daemon, TABLE[:1000], key="checkpointed")
        async with running(first) as daemon:
            await until(lambda: not daemon.monitors["pumps"].workers[0].store.journal_bytes)
            await post(daemon, TABLE[1000:2000], key="journalled")
            copy_as_if_killed(first, copy)
        async with stuck_in_starting(copy, method) as daemon:
            for key, rows in (("checkpointed", TABLE[:1000]), ("journalled", TABLE[1000:2000])):
                assert (await hurried_post(daemon, rows, key=key)).repeated
                assert (await hurried_post(daemon, TABLE[:5], key=key)).outcome == "conflict"
            assert (await hurried_post(daemon, TABLE[2000:], key="new")).outcome == "stored"
            copy_as_if_killed(copy, killed := copy.with_name("killed"))
        for folder in (copy, killed):
            async with running(folder) as daemon:
                assert (await post(daemon, TABLE[2000:], key="new")).repeated
                assert (snapshot(daemon).accepted, scores(daemon)) == (len(TABLE), expected)

    play(scenario)


def test_posts_to_any_monitor_at_the_very_first_start_outlast_a_kill_with_their_alerts(play):
    async def scenario(first, copy):
        with Receiver() as hook:
            first.mkdir()
            (first / "config.yaml").write_text(notifying(hook, PUMPS + monitor_yaml(name="fans")))
            async with stuck_in_starting(first, "snapshot") as daemon:
                for monitor in ("pumps", "fans"):
                    assert (await hurried_post(daemon, TABLE, monitor=monitor)).outcome == "stored"
                copy_as_if_killed(first, copy)
            expected = sorted((each["monitor"], each["sequence"], each["status"]) for each in hook.alerts)
            assert ("fans", 2, "resolved") in expected
            hook.taken.clear()
            async with running(copy):
                await until(lambda: len(hook.alerts) >= len(expected))
        assert sorted((each["monitor"], each["sequence"], each["status"]) for each in hook.alerts) == expected

    play(scenario)
