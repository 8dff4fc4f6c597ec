"""`bsimon accept`."""

import click

from bsimon.monitor.cli.acting import act_on_incident
from bsimon.monitor.cli.client import Client, printable, with_client


@click.command("accept")
@click.argument("id")
@click.option("--monitor", metavar="NAME", help="Its monitor, if several have that id.")
@with_client
def command(client: Client, id: str, monitor: str | None) -> None:
    """Say that an incident is harmless.

    It ends, and what it has shown joins what is normal for its stream, at once. The old normal stays.
    `bsimon incidents` has the ID, and `bsimon undo` takes this back.
    """
    incident = act_on_incident(client, "accept", id, monitor)
    click.echo(printable(f"{incident['monitor']}: {incident['summary']}"))
