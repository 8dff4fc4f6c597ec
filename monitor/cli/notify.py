"""`bsimon notify`."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

import click

from bsimon.monitor.alerts.notifiers.base import Notifier
from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.config.load import load_config
from bsimon.monitor.errors import UserError

SUMMARY = "This is a test of bsimon's notifications. Nothing is wrong."


@click.command("notify")
@click.argument("path", metavar="CONFIG", type=click.Path(path_type=Path))
@click.option("--notifier", "names", metavar="NAME", multiple=True, help="Only this one. May be repeated.")
def command(path: Path, names: tuple[str, ...]) -> int:
    """Send a test alert to each notifier of CONFIG. No daemon need run.

    The exit status is 1 if any of them failed.
    """
    config = load_config(path)
    notifiers = config.notifiers
    if not notifiers:
        raise UserError(f"{path} has no notifier; list some under `notify:`")
    if unknown := [name for name in names if name not in notifiers]:
        raise UserError(f"no notifier is named {unknown[0]!r}; there are {', '.join(notifiers)}")
    from bsimon.monitor.engine.output import Alert

    alert = Alert("", 0, None, "firing", SUMMARY, raised_at=time.time())
    chosen = {name: notifiers[name] for name in names or notifiers}
    return 0 if asyncio.run(_try_all(chosen, Notice("test", alert, config.site(), is_test=True))) else 1


async def _try_all(notifiers: Mapping[str, Notifier], notice: Notice) -> bool:
    attempts = {name: asyncio.create_task(each.attempt([notice])) for name, each in notifiers.items()}
    for name, attempt in attempts.items():
        failure = await attempt
        click.echo(f"{name}: FAILED: {failure}" if failure else f"{name}: delivered")
    return not any(attempt.result() for attempt in attempts.values())
