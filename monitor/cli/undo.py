"""`bsimon undo`."""

import click

from bsimon.monitor.cli.acting import Query, act_on_streams, with_selection
from bsimon.monitor.cli.client import Client, with_client


@click.command("undo")
@with_selection
@with_client
def command(client: Client, selection: Query) -> None:
    """Take back a stream's last accept or relearn.

    It knows again just what it knew then, and the alerts that the action ended stand again.
    """
    act_on_streams(client, "undo", selection, "took back the last action on", "There is nothing to undo.")
