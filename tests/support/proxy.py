"""A TCP proxy on loopback that can lose or delay what passes through it."""

import asyncio
import threading
from contextlib import suppress


class Proxy:
    """While `is_deaf`, what clients send is lost. Each direction takes `delay` seconds."""

    def __init__(self, port, delay=0.0):
        self.is_deaf = False
        self._target, self._delay = port, delay
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())
            self._server.close()

    async def _serve(self, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(
                self._pass_on(from_client, to_server, lambda: self.is_deaf),
                self._pass_on(from_server, to_client, lambda: False),
            )
        to_client.close()

    async def _pass_on(self, reader, writer, is_lost):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if not is_lost():
                    self._loop.call_later(self._delay, writer.write, data)
        self._loop.call_later(self._delay, writer.close)
