"""`bsimon acknowledge`."""

import click

from bsimon.monitor.cli.acting import act_on_incident
from bsimon.monitor.cli.client import Client, printable, with_client


@click.command("acknowledge")
@click.argument("id")
@click.option("--monitor", metavar="NAME", help="Its monitor, if several have that id.")
@with_client
def command(client: Client, id: str, monitor: str | None) -> None:
    """Say that an incident is seen, and real.

    It stands, is told again only if it gets worse, and never counts as experience. `bsimon incidents` has
    the ID.
    """
    incident = act_on_incident(client, "acknowledge", id, monitor)
    click.echo(printable(f"{incident['monitor']}: acknowledged: {incident['summary']}"))
