"""All monitors together."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from bsimon.monitor.config.service import Config, MonitorConfig
from bsimon.monitor.daemon.notifications import Notifications
from bsimon.monitor.daemon.outbox import Listener, Transition
from bsimon.monitor.daemon.pipeline import Pipeline
from bsimon.monitor.daemon.runner import Unavailable
from bsimon.monitor.daemon.runners import AnyRunner, new_runner
from bsimon.monitor.daemon.scoring_thread import ScoringThread
from bsimon.monitor.daemon.status import Status
from bsimon.monitor.daemon.surveyor import Surveyor
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.errors import UserError
from bsimon.monitor.state.directory import StateDirectory

log = logging.getLogger(__name__)

NEED_A_RESTART = ("listen", "state_dir")


class Daemon:
    def __init__(self, config: Config, reread: Callable[[], Config] | None = None) -> None:
        """Takes the state directory. `reread` gives the config anew for a reload."""
        self.config = config
        self.is_ready = False
        self.is_reload_successful = True
        self.listeners: dict[str, Listener] = {"log": _log_alerts}
        """Change it before `start`, or in one of the `reload_hooks`."""
        self.reload_hooks: list[Callable[[Config], Callable[[], None]]] = []
        """Each tries a new config out, raising UserError or OSError, and returns what puts it in force."""
        self._reread = reread or (lambda: config)
        self._directory = StateDirectory(config.state_path) if config.state_path else None
        self._scoring = ScoringThread()
        self._changing = asyncio.Lock()
        self._is_stopped = False
        self.runners = {each.name: self._new_runner(each) for each in config.monitors}
        self._notifications = Notifications(self.listeners, config.state_path, self._standing)
        self._surveyor = Surveyor(self.runners)
        self._surveying: asyncio.Task[None] | None = None
        self._port: int | None = None

    @property
    def is_healthy(self) -> bool:
        """Busy is healthy: a first compilation or a large baseline may take minutes."""
        return not self._scoring.is_hung and not any(runner.has_crashed for runner in self.runners.values())

    def statuses(self) -> list[Status]:
        return [
            replace(
                status, measures=self._surveyor.measures(name), notifiers=self._notifications.tallies(name)
            )
            for name, runner in self.runners.items()
            if (status := runner.status())
        ]

    async def detail(self, monitor: str, key: str) -> StreamDetail | None:
        """None unless that stream is being watched."""
        return await self.runners[monitor].detail(key) if monitor in self.runners else None

    async def start(self, url: str = "") -> None:
        """`url` is where the page is served. Raises UserError only if no monitor can start."""
        self._port = urlsplit(url).port
        async with self._changing:
            if self._directory:
                log.info("keeping state in %s", self._directory.path)
                for name in self._directory.monitors():
                    self._mention_state_if_unused(name)
            self._notifications.configure(self.config, self._port)
            self._apply_settings()
            for runner in self.runners.values():
                await runner.start()
            failed = {name: runner.failure for name, runner in self.runners.items() if runner.failure}
            if len(failed) == len(self.runners):
                raise UserError("; ".join(f"monitor {name}: {why}" for name, why in failed.items()))
            for name, why in failed.items():
                log.error("%s: could not start, and is tried again at the next reload: %s", name, why)
            self._notifications.begin()
            self._surveying = asyncio.create_task(self._surveyor.run())
            await asyncio.sleep(0)  # The last source takes its first step.
            self.is_ready = True

    async def stop(self) -> None:
        self.is_ready = False
        async with self._changing:
            self._is_stopped = True
            if self._surveying:
                self._surveying.cancel()
            await self._notifications.flush()
            await asyncio.gather(*(runner.stop() for runner in self.runners.values()))
            self._notifications.close()
        self._scoring.close()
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
        self.config = config.model_copy(update=fixed)
        for commit in commits:
            commit()
        self._notifications.configure(self.config, self._port)

        for name in sorted(self.runners.keys() - {monitor.name for monitor in config.monitors}):
            await self.runners.pop(name).stop()
            self._mention_state_if_unused(name)
            notes.append(f"{name} was removed" + (", and its state is kept" if self._directory else ""))
        problems = []
        for monitor, runner, pipeline in plans:
            try:
                notes += await self._carry_out(monitor, runner, pipeline)
            except (UserError, OSError, Unavailable) as error:
                problems.append(f"monitor {monitor.name}: {error}")
        self._apply_settings()
        self._notifications.begin()
        if problems:
            raise UserError("; ".join(problems) + ". The rest of the new config is in force.")
        return notes

    async def _plan(self, monitor: MonitorConfig) -> tuple[MonitorConfig, AnyRunner, Pipeline | None]:
        """Whatever can be wrong with new settings shows here, before anything is changed."""
        present = self.runners.get(monitor.name)
        if present and present.failure and present.config == monitor:
            return monitor, self._new_runner(monitor), None
        if present and not present.failure and present.scores_as(monitor):
            return monitor, present, None
        runner = present if present and not present.failure else self._new_runner(monitor)
        try:
            return monitor, runner, await runner.prepare(monitor)
        except UserError as error:
            raise UserError(f"monitor {monitor.name}: {error}") from None

    async def _carry_out(
        self, monitor: MonitorConfig, runner: AnyRunner, pipeline: Pipeline | None
    ) -> list[str]:
        present = self.runners.get(monitor.name)
        if runner is present:
            if pipeline is None and monitor == runner.config:
                return []
            await runner.reconfigure(monitor, pipeline)
            return [f"{monitor.name} was changed"]
        if present:
            await present.stop()
        self.runners[monitor.name] = runner
        await runner.start(pipeline)
        if runner.failure:
            raise UserError(runner.failure)
        return [f"{monitor.name} was started"]

    def _apply_settings(self) -> None:
        for runner in self.runners.values():
            runner.checkpoint_seconds = self.config.checkpoint_seconds
            runner.serve_listeners()

    def _standing(self, monitor: str) -> Sequence[Alert] | None:
        runner = self.runners.get(monitor)
        status = runner.status() if runner and not runner.failure else None
        return status.snapshot.firing if status else None

    def _new_runner(self, monitor: MonitorConfig) -> AnyRunner:
        folder = self._directory.folder_of(monitor.name) if self._directory else None
        return new_runner(monitor, folder, self._scoring, self.listeners)

    def _mention_state_if_unused(self, name: str) -> None:
        if self._directory and name not in self.runners:
            log.warning(
                "no monitor is named %r now, and its state is kept in %s. If it was renamed, "
                "stop the daemon and put that folder in the place of the new name's.",
                name,
                self._directory.folder_of(name),
            )


async def _log_alerts(transitions: Sequence[Transition]) -> None:
    for transition in transitions:
        alert = transition.alert
        level = logging.WARNING if alert.firing else logging.INFO
        log.log(
            level, "%s: alert %s at row %d: %s", transition.monitor, alert.status, alert.row, alert.summary
        )
