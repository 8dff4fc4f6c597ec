"""The config's notifiers, as listeners."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bsimon.monitor.config.service import Config
from bsimon.monitor.daemon.channel import Audience, Channel
from bsimon.monitor.daemon.outbox import Listener
from bsimon.monitor.daemon.status import Tally
from bsimon.monitor.daemon.told import Told
from bsimon.monitor.engine.output import Alert

FLUSH_SECONDS = 3.0


class Notifications:
    def __init__(
        self,
        listeners: dict[str, Listener],
        state: Path | None,
        standing: Callable[[str], Sequence[Alert] | None],
    ) -> None:
        """Keeps its own entries in `listeners`. `standing` is as for a `Channel`."""
        self._listeners, self._state, self._standing = listeners, state, standing
        self._channels: dict[str, Channel] = {}

    def configure(self, config: Config, port: int | None) -> None:
        notifiers = config.notifiers
        for name in self._channels.keys() - notifiers.keys():
            self._channels.pop(name).close()
            del self._listeners[_listener(name)]
        for name, notifier in notifiers.items():
            monitors = frozenset(each.name for each in config.monitors if notifier.serves(each.name))
            audience = Audience(notifier, monitors, config.site(port))
            if name in self._channels:
                self._channels[name].change(audience)
            else:
                told = Told(self._state / "notifiers" / f"{name}.json" if self._state else None)
                channel = Channel(name, audience, told, self._standing)
                self._channels[name] = self._listeners[_listener(name)] = channel

    def begin(self) -> None:
        """Once the monitors have their alerts back, so that the first reminder has them all."""
        for channel in self._channels.values():
            channel.begin()

    def tallies(self, monitor: str) -> dict[str, Tally]:
        return {
            name: each.tally() for name, each in self._channels.items() if monitor in each.audience.monitors
        }

    async def flush(self) -> None:
        """Give notifiers that work a moment to finish, so that a clean stop repeats and loses nothing."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                while any(
                    each.tally().queued and not each.sender.problem for each in self._channels.values()
                ):
                    await asyncio.sleep(0.02)

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()


def _listener(notifier: str) -> str:
    """Apart from other listeners' names, such as the log's."""
    return f"notifier {notifier}"
