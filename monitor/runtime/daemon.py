"""All monitors together."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

import msgspec

from bsimon.monitor.alerts.notification_log import NotificationLog
from bsimon.monitor.config.service import Config, MonitorConfig
from bsimon.monitor.errors import Unavailable, UserError
from bsimon.monitor.runtime.pipeline import Pipeline
from bsimon.monitor.runtime.sampler import Sampler
from bsimon.monitor.runtime.services import Services
from bsimon.monitor.runtime.status import Status
from bsimon.monitor.runtime.supervisor import Supervisor
from bsimon.monitor.sources.kafka import is_shared
from bsimon.monitor.storage.base import StoreHealth
from bsimon.monitor.storage.directory import StateDirectory
from bsimon.monitor.storage.disk import DiskStore

log = logging.getLogger(__name__)

NEED_A_RESTART = ("listen", "state_dir")


class Daemon:
    def __init__(self, config: Config, reread: Callable[[], Config] | None = None) -> None:
        """Takes the state directory. `reread` gives the config anew for a reload."""
        self.config = config
        self.is_ready = False
        self.is_reload_successful = True
        self.reload_hooks: list[Callable[[Config], Callable[[], None]]] = []
        """Each tries a new config out, raising UserError or OSError, and returns what puts it in force."""
        self._reread = reread or (lambda: config)
        self._directory = StateDirectory(config.state_path) if config.state_path else None
        self._services = Services()
        self._dispatcher = self._services.dispatcher
        self._changing = asyncio.Lock()
        self._is_stopped = False
        self.monitors = {each.name: self._new_supervisor(each) for each in config.monitors}
        self._sampler = Sampler(self.monitors)
        self._sampling: asyncio.Task[None] | None = None
        self._port: int | None = None

    @property
    def is_healthy(self) -> bool:
        """A busy daemon counts as healthy, since compiling or a large baseline may take minutes."""
        return not self._services.is_hung and not any(each.has_crashed for each in self.monitors.values())

    def statuses(self) -> list[Status]:
        return [
            replace(status, measures=self._sampler.measures(name), notifiers=self._dispatcher.stats(name))
            for name, monitor in self.monitors.items()
            if (status := monitor.status())
        ]

    async def start(self, url: str = "") -> None:
        """`url` is where the page is served. Raises UserError only if no monitor can start."""
        self._port = urlsplit(url).port
        async with self._changing:
            self._apply(self.config)
            if self._directory:
                log.info("keeping state in %s", self._directory.path)
            await asyncio.gather(*(monitor.start() for monitor in self.monitors.values()))
            failed = {name: monitor.failure for name, monitor in self.monitors.items() if monitor.failure}
            if len(failed) == len(self.monitors):
                raise UserError("; ".join(f"monitor {name}: {why}" for name, why in failed.items()))
            for name, why in failed.items():
                log.error("%s: could not start, and is tried again at the next reload: %s", name, why)
            for name in self._directory.monitors() if self._directory else ():
                if name not in self.monitors:
                    self._mention_unused_state(name)
                    await self._resolve_alerts_of_removed(name)
            self._sampling = asyncio.create_task(self._sampler.run())
            await asyncio.sleep(0)  # The last source takes its first step.
            self.is_ready = True

    async def stop(self) -> None:
        self.is_ready = False
        async with self._changing:
            self._is_stopped = True
            if self._sampling:
                self._sampling.cancel()
            await asyncio.gather(*(monitor.stop() for monitor in self.monitors.values()))
            await self._dispatcher.close()
        if self._directory:
            self._directory.release()

    async def reload(self) -> list[str]:
        """Returns what it did, in words. Raises UserError, which has been logged, if it could not do all."""
        async with self._changing:
            if self._is_stopped:
                raise UserError("the daemon is stopping")
            try:
                notes = await self._reload()
            except Exception as error:
                self.is_reload_successful = False
                log.error("the reload failed: %s", error, exc_info=not isinstance(error, UserError))
                raise UserError(str(error)) from None
        self.is_reload_successful = True
        log.info("reloaded: %s", "; ".join(notes) or "no monitor has changed")
        return notes

    async def _reload(self) -> list[str]:
        try:
            config = await asyncio.to_thread(self._reread)
            commits = [hook(config) for hook in self.reload_hooks]
            plans = [await self._plan(monitor) for monitor in config.monitors]
        except (UserError, OSError) as error:
            raise UserError(f"{str(error).rstrip('.')}. The old config is still running.") from None

        fixed = {name: getattr(self.config, name) for name in NEED_A_RESTART}
        if (config.tls is None) != (self.config.tls is None):
            fixed["tls"] = self.config.tls
        notes = [f"`{name}` needs a restart" for name, old in fixed.items() if getattr(config, name) != old]
        for note in notes:
            log.warning("the change to %s", note)
        for commit in commits:
            commit()
        for monitor, supervisor, _ in plans:
            if supervisor is not self.monitors.get(monitor.name):
                await self._dispatcher.remove_all(monitor.name)  # Its worker will load the log anew.
        self._apply(config.model_copy(update=fixed))

        for name in sorted(self.monitors.keys() - {monitor.name for monitor in config.monitors}):
            await self.monitors.pop(name).stop()
            self._mention_unused_state(name)
            notes.append(f"{name} was removed" + (", and its state is kept" if self._directory else ""))
        problems = []
        for monitor, supervisor, blank in plans:
            try:
                notes += await self._carry_out(monitor, supervisor, blank)
            except (UserError, OSError, Unavailable) as error:
                problems.append(f"monitor {monitor.name}: {error}")
        if problems:
            raise UserError("; ".join(problems) + ". The rest of the new config is in force.")
        return notes

    async def _plan(self, monitor: MonitorConfig) -> tuple[MonitorConfig, Supervisor, Pipeline | None]:
        """Whatever can be wrong with new settings shows here, before anything is changed."""
        present = self.monitors.get(monitor.name)
        if present and present.failure and present.config == monitor:
            return monitor, self._new_supervisor(monitor), None
        if present and not present.failure and present.scores_as(monitor):
            return monitor, present, None
        supervisor = present if present and not present.failure else self._new_supervisor(monitor)
        try:
            return monitor, supervisor, await supervisor.prepare(monitor)
        except UserError as error:
            raise UserError(f"monitor {monitor.name}: {error}") from None

    async def _carry_out(
        self, monitor: MonitorConfig, supervisor: Supervisor, blank: Pipeline | None
    ) -> list[str]:
        if supervisor is self.monitors.get(monitor.name):
            if blank is None and monitor == supervisor.config:
                return []
            await supervisor.reconfigure(monitor, blank)
            return [f"{monitor.name} was changed"]
        self.monitors[monitor.name] = supervisor
        await supervisor.start(blank)
        if supervisor.failure:
            raise UserError(supervisor.failure)
        return [f"{monitor.name} was started"]

    def _apply(self, config: Config) -> None:
        self.config, self._services.checkpoint_seconds = config, config.checkpoint_seconds
        self._dispatcher.configure(config, self._port)

    def _new_supervisor(self, monitor: MonitorConfig) -> Supervisor:
        folder = self._directory.folder_of(monitor.name) if self._directory else None
        if is_shared(monitor.source):
            from bsimon.monitor.runtime.group.supervisor import GroupSupervisor  # It needs the extra.

            return GroupSupervisor(monitor, folder, self._services)
        return Supervisor(monitor, folder, self._services)

    async def _resolve_alerts_of_removed(self, name: str) -> None:
        """No notifier subscribes to it any more, so the dispatcher sends each the end of what was firing."""
        assert self._directory
        store = DiskStore(self._directory.folder_of(name), StoreHealth(name))
        try:
            stored = (await asyncio.to_thread(store.load_log)).upgraded([], (), set())
        except (UserError, OSError, msgspec.DecodeError) as error:
            log.error("%s: cannot resolve its alerts: %s", name, error)
        else:
            self._dispatcher.add(NotificationLog(name, stored, store))

    def _mention_unused_state(self, name: str) -> None:
        if self._directory:
            log.warning(
                "no monitor is named %r now, and its state is kept in %s. If it was renamed, "
                "stop the daemon and put that folder in the place of the new name's.",
                name,
                self._directory.folder_of(name),
            )
