"""Answers a post in good time, and counts one that is sent again under the same key only once."""

import asyncio
from dataclasses import replace

from bsimon.monitor.runtime.worker import Worker
from bsimon.monitor.sources.base import Delivery, Receipt

_BUSY = Receipt(
    "refused", error="the monitor is too far behind, or is reading its journal; nothing was taken"
)
_CONFLICT = Receipt("conflict", error="this Idempotency-Key came before with another body; nothing was taken")


async def post(worker: Worker, delivery: Delivery, patience: float) -> Receipt:
    """After `patience` seconds it waits only for the disk, and says "stored" of what is not yet scored."""
    deadline = asyncio.get_running_loop().time() + patience
    try:
        async with asyncio.timeout_at(deadline):
            await worker.ingress.wait_for_room()
    except TimeoutError:
        return _BUSY
    if worker.ingress.refusal:
        return worker.ingress.refusal
    key, pending, scored = delivery.identity or "", worker.ingress.unscored_posts, worker.receipts
    # A post whose sync failed is refused, and scored all the same. Its repeat is safe once a sync succeeds.
    if (key in pending or key in scored) and worker.journal.fault and not await worker.journal.sync():
        return Receipt("refused", error=f"the monitor {worker.journal.problem}")
    if earlier := pending.get(key):
        if earlier.delivery.data != delivery.data:
            return _CONFLICT
        if earlier.receipt.done():
            earlier.receipt = asyncio.get_running_loop().create_future()
    elif receipt := scored.get(key):
        return replace(receipt, repeated=True) if receipt.checksum in (None, delivery.checksum) else _CONFLICT

    ticket = earlier or worker.ingress.admit(delivery)
    await ticket.stored.wait()
    if not ticket.receipt.done():
        await asyncio.wait([ticket.receipt], timeout=deadline - asyncio.get_running_loop().time())
    receipt = ticket.receipt.result() if ticket.receipt.done() else Receipt("stored")
    return replace(receipt, repeated=earlier is not None and receipt.outcome != "refused")
