"""One bit of a stream's stored baseline flips while its machine is faulty."""

import time

from bsimon.monitor.storage.entries import Relearn
from tests.support.readings import readings
from tests.support.runtime import PUMPS, post, running, snapshot

FAULTY = readings(2400, ("a",), fault_from=900)
REFITTED = PUMPS.replace("step: 20", "step: 25")


def flip_a_bit_of_the_baseline(folder):
    (path,) = (
        each for each in folder.glob("**/vault/*") if each.read_bytes().startswith(b"bsimon baseline ")
    )
    sound = path.read_bytes()
    path.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
    return path, sound


def is_drifting(daemon):
    return any(alert.kind == "drift" for alert in snapshot(daemon).firing)


def test_it_is_reported_and_the_fault_is_not_learned_until_that_is_asked_for(play, caplog):
    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            await post(daemon, FAULTY[:1000])
        path, _ = flip_a_bit_of_the_baseline(first)
        async with running(first) as daemon:
            assert daemon.statuses()[0].storage.damage == 1
            assert not snapshot(daemon).learning.any()
        assert [record.levelname for record in caplog.records if path.name in record.message] == ["ERROR"]
        assert "a: its stored baseline is damaged" in caplog.text

        for config, rows in [(REFITTED, FAULTY[1000:1050]), (None, FAULTY[1050:1700])]:
            async with running(first, config) as daemon:
                await post(daemon, rows)
                assert is_drifting(daemon)
                assert snapshot(daemon).progress.tolist() == [0]
                assert "relearn" in snapshot(daemon).waiting[0]
        async with running(first) as daemon:
            await daemon.monitors["pumps"].execute(Relearn(time.time(), ["a"]))
            await post(daemon, FAULTY[1700:])
            assert not is_drifting(daemon)
            assert not snapshot(daemon).learning.any()

    play(scenario)


def test_it_is_used_again_once_it_is_restored(play):
    async def scenario(first, _):
        async with running(first, PUMPS) as daemon:
            await post(daemon, FAULTY[:1000])
        path, sound = flip_a_bit_of_the_baseline(first)
        async with running(first, REFITTED) as daemon:
            assert snapshot(daemon).learning.all()
        path.write_bytes(sound)
        async with running(first) as daemon:
            assert not snapshot(daemon).learning.any()
            await post(daemon, FAULTY[1000:1400])
            assert is_drifting(daemon)

    play(scenario)
