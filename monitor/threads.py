"""Work that neither the event loop nor the end of the process should wait for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


async def run_aside(job: Callable[[], Result]) -> Result:
    """On a thread of its own. `asyncio.to_thread` shares a few with the journal, and joins them at exit."""
    import asyncio

    outcome: Future[Result] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(job())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(outcome)
