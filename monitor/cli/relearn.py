"""`bsimon relearn`."""

import click

from bsimon.monitor.cli.acting import Query, act_on_streams, with_selection
from bsimon.monitor.cli.client import Client, with_client


@click.command("relearn")
@with_selection
@click.option("--feature", metavar="NAME", help="Only this sensor, which has been replaced.")
@with_client
def command(client: Client, selection: Query, feature: str | None) -> None:
    """Have streams learn a new baseline from their next rows, as after an overhaul.

    Their alerts end. With --feature, one sensor finds a new level and scale, and the others are watched
    meanwhile. Say which streams with --stream, --monitor or --all, unless there is only one. `bsimon undo`
    takes this back.
    """
    query = selection if feature is None else [*selection, ("feature", feature)]
    done = "learning a new baseline for" if feature is None else f"learning {feature} anew for"
    act_on_streams(
        client, "relearn", query, done, "There is no stream yet, so there is nothing to learn anew."
    )
