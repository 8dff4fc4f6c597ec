"""What the commands that act on streams and incidents share."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import quote

import click

from bsimon.monitor.cli.client import Client, printable

Query = list[tuple[str, str]]
NAMED = 10


def with_selection(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose streams, and pass the command their `selection`."""

    @click.option("--monitor", "monitors", metavar="NAME", multiple=True, help="This monitor's streams.")
    @click.option("--stream", "streams", metavar="KEY", multiple=True, help="This stream. May be repeated.")
    @click.option("--all", "everything", is_flag=True, help="Every stream of every monitor.")
    @wraps(command)
    def selecting(
        monitors: tuple[str, ...], streams: tuple[str, ...], everything: bool, **rest: object
    ) -> None:
        selection = [*(("monitor", name) for name in monitors), *(("stream", key) for key in streams)]
        command(selection=selection + [("all", "true")] * everything, **rest)

    return selecting


def act_on_streams(client: Client, action: str, query: Query, done: str, nothing: str) -> None:
    """Print `done` for each monitor, followed by its streams; or else `nothing`."""
    (monitors,) = client.ask("POST", f"/api/v1/{action}", query).values()
    for each in monitors:
        keys = each["streams"]
        which = f"{len(keys):,} streams" if len(keys) > NAMED else ", ".join(keys) or "its stream"
        click.echo(printable(f"{each['monitor']}: {done} {which}"))
    if not monitors:
        click.echo(nothing)


def act_on_incident(client: Client, action: str, id: str, monitor: str | None) -> Any:
    """Returns the incident as it then is."""
    query = [] if monitor is None else [("monitor", monitor)]
    return client.ask("POST", f"/api/v1/incidents/{quote(id, safe='')}/{action}", query)
