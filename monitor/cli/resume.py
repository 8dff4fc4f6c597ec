"""`bsimon resume`."""

import click

from bsimon.monitor.cli.acting import Query, act_on_streams, with_selection
from bsimon.monitor.cli.client import Client, with_client


@click.command("resume")
@with_selection
@with_client
def command(client: Client, selection: Query) -> None:
    """End a pause. A fault that is still there fires anew."""
    act_on_streams(client, "resume", selection, "resumed", "No stream is paused.")
