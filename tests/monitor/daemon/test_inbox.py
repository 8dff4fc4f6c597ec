import asyncio

from bsimon.monitor.daemon.inbox import Inbox
from bsimon.monitor.sources.base import Delivery


def test_a_full_inbox_makes_sources_wait_and_keeps_their_order():
    chunks = [bytes([number]) * 1000 for number in range(20)]

    async def rounds():
        inbox = Inbox(capacity=3000)
        senders = asyncio.gather(*(inbox.put(Delivery("chunk", chunk)) for chunk in chunks))
        taken = []
        while sum(map(len, taken)) < len(chunks):
            await inbox.wait(patience=60)
            taken.append([delivery.data for delivery, _ in inbox.take()])
        await senders
        return taken

    taken = asyncio.run(rounds())
    assert [chunk for round in taken for chunk in round] == chunks
    assert max(map(len, taken)) == 3


def test_waiting_at_an_empty_inbox_gives_up():
    inbox = Inbox()
    asyncio.run(inbox.wait(patience=0))
    assert inbox.take() == []
