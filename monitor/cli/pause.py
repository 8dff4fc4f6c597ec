"""`bsimon pause`."""

import click

from bsimon.monitor.cli.acting import Query, act_on_streams, with_selection
from bsimon.monitor.cli.client import Client, with_client


@click.command("pause")
@with_selection
@click.option("--for", "length", metavar="DURATION", help="Such as 8h. Default: until `bsimon resume`.")
@with_client
def command(client: Client, selection: Query, length: str | None) -> None:
    """Pause streams for maintenance: no alerts, no staleness and no learning.

    Their alerts end, and their rows are still counted. Say which with --stream, --monitor or --all, unless
    there is only one.
    """
    query = selection if length is None else [*selection, ("for", length)]
    act_on_streams(client, "pause", query, "paused", "There is no stream yet.")
