import asyncio
from types import SimpleNamespace

from bsimon.monitor.engine.output import Alert
from bsimon.monitor.group.announcer import Announced, Announcer


def drift(stream, status):
    return Alert(stream, 1, None, status, "")


def test_a_replay_announces_only_how_it_differs_from_what_was_told():
    announcer = Announcer("m", Announced(offset=9, drifting={"same": 1, "gone": 1}), lambda: True)
    announcer.add([drift("same", "firing"), drift("brief", "firing"), drift("brief", "resolved")])
    announcer.end_replay(SimpleNamespace(firing=(drift("same", "firing"), drift("new", "firing"))), 0.0)
    told = [(alert.stream, alert.status) for alert in announcer.outbox.backlog().alerts]
    assert told == [("new", "firing"), ("gone", "resolved")]


def test_listeners_hear_nothing_unstored_and_nothing_while_in_doubt():
    async def scenario():
        looks, heard, owner = asyncio.Queue(), asyncio.Queue(), SimpleNamespace(is_sure=True)
        announcer = Announcer("m", Announced(), lambda: looks.put_nowait(None) or owner.is_sure)
        announcer.end_replay(SimpleNamespace(firing=()), 0.0)
        announcer.serve({"listener": heard.put})
        announcer.add([drift("a", "firing")])
        for _ in range(10):
            await asyncio.sleep(0)
        assert heard.empty()

        owner.is_sure, announcer.stored = False, announcer.draft(None, 5, with_snapshot=False)
        for _ in range(2):
            await looks.get()
        assert heard.empty()

        owner.is_sure = True
        assert [each.alert.stream for each in await heard.get()] == ["a"]
        announcer.outbox.close()

    asyncio.run(asyncio.wait_for(scenario(), 60))
