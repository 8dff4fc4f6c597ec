"""`bsimon relearn`."""

import click

from bsimon.monitor.cli.client import Client, printable, with_client

NAMED = 10


@click.command("relearn")
@click.option("--monitor", "monitors", metavar="NAME", multiple=True, help="This monitor's streams.")
@click.option("--stream", "streams", metavar="KEY", multiple=True, help="This stream. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Every stream of every monitor.")
@with_client
def command(client: Client, monitors: tuple[str, ...], streams: tuple[str, ...], everything: bool) -> None:
    """Ask a running daemon to accept today's behaviour as normal, as after a repair.

    The streams learn a new baseline from their next rows, and their drift alerts resolve. Say which with
    --stream, --monitor or --all, unless there is only one.
    """
    query = [*(("monitor", name) for name in monitors), *(("stream", key) for key in streams)]
    relearning = client.ask("POST", "/api/v1/relearn", query + [("all", "true")] * everything)["relearning"]
    for each in relearning:
        keys = each["streams"]
        which = f"{len(keys):,} streams" if len(keys) > NAMED else ", ".join(keys) or "its stream"
        click.echo(printable(f"{each['monitor']}: learning a new baseline for {which}"))
    if not relearning:
        click.echo("There is no stream yet, so there is nothing to learn anew.")
