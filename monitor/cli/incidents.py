"""`bsimon incidents`."""

import json
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import click

from bsimon.monitor.cli.client import Client, with_client
from bsimon.monitor.cli.tables import SHOWN, ago, print_table
from bsimon.monitor.errors import UserError


@click.command("incidents")
@click.argument("id", required=False)
@click.option("--monitor", metavar="NAME", help="Only this monitor.")
@click.option("--stream", metavar="KEY", help="Only this stream.")
@click.option("--kind", type=click.Choice(["drift", "change", "stale"]), help="Only this kind.")
@click.option(
    "--status", type=click.Choice(["firing", "resolved"]), help="Only those that stand, or are over."
)
@click.option(
    "--limit", type=click.IntRange(0, 10**8), metavar="N", help=f"How many. Default: {SHOWN}; all in JSON."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object. With an ID, it has the readings."
)
@with_client
def command(
    client: Client, id: str | None, limit: int | None, as_json: bool, **selection: str | None
) -> None:
    """List the open and past incidents of a running daemon, newest first, or show the course of one."""
    wanted = {**selection, "limit": SHOWN if limit is None and not as_json else limit}
    query = [(name, str(value)) for name, value in wanted.items() if value is not None]
    if (monitor := selection["monitor"]) is not None:
        known = client.ask("GET", "/api/v1/streams", [("monitor", monitor), ("limit", "0")])
        if not known["monitors"]:
            raise UserError(f"no monitor is named {monitor!r}")
    found = client.ask("GET", "/api/v1/incidents" + (f"/{quote(id, safe='')}" if id else ""), query)
    if as_json:
        click.echo(json.dumps(found))
        return
    if not id and not found["total"]:
        click.echo("No incidents.")
        return
    incidents = [found] if id else found["incidents"]
    header = ("ID", "MONITOR", "STREAM", "KIND", "STATUS", "FIRED", "BEGAN", "ENDED", "PEAK", "")
    print_table(header, list(map(_incident, incidents)))
    if id:
        click.echo()
        print_table(("AT", "KIND", "STATUS", ""), [row for line in found["course"] for row in _line(line)])
        if found["actions"]:
            click.echo()
            done = [
                (ago(time.time() - each["at"]), each["kind"], each["feature"] or "")
                for each in found["actions"]
            ]
            print_table(("DONE", "ACTION", ""), done)
    elif hidden := found["total"] - len(incidents):
        click.echo(f"... and {hidden:,} more; see --limit")


def _incident(incident: dict[str, Any]) -> Sequence[str]:
    return (
        incident["id"],
        incident["monitor"],
        incident["stream"] or "-",
        incident["kind"],
        incident["reason"] or ("acknowledged" if incident["acknowledged"] else incident["status"]),
        ago(time.time() - incident["raised_at"]),
        *(_place(incident[name], incident[f"{name}_row"]) for name in ("began", "ended")),
        f"{incident['peak']['drift']:.3g}" if incident["peak"] else "-",
        _causes(incident)[0],
    )


def _line(line: dict[str, Any]) -> list[Sequence[str]]:
    first, *others = _causes(line)
    head = (_place(line["time"], line["row"]), line["kind"], line.get("reason") or line["status"], first)
    return [head, *(("", "", "", cause) for cause in others)]


def _causes(told: dict[str, Any]) -> list[str]:
    causes = [cause["summary"] for cause in told["causes"]]
    return causes or [told["summary"].removeprefix(f"{told['stream']}: ")]


def _place(stamp: str | None, row: int | None) -> str:
    return f"{stamp[:19]}Z" if stamp else "-" if row is None else f"row {row:,}"
