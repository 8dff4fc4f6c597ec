"""`bsimon status`."""

import json
import time
from collections.abc import Sequence
from typing import Any

import click

from bsimon.monitor.cli.client import Client, with_client
from bsimon.monitor.cli.tables import SHOWN, ago, print_table
from bsimon.monitor.errors import UserError


@click.command("status")
@click.option("--monitor", metavar="NAME", help="Only this monitor.")
@click.option("--stream", metavar="KEY", help="Only this stream.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**8),
    metavar="N",
    help=f"Streams to show. Default: {SHOWN}; all in JSON.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_client
def command(
    client: Client, monitor: str | None, stream: str | None, limit: int | None, as_json: bool
) -> None:
    """Show the monitors, streams and standing alerts of a running daemon, worst first."""
    wanted = {
        "monitor": monitor,
        "stream": stream,
        "limit": SHOWN if limit is None and not as_json else limit,
    }
    query = [(name, str(value)) for name, value in wanted.items() if value is not None]
    state = client.ask("GET", "/api/v1/streams", query)
    alerts = client.ask("GET", "/api/v1/alerts", query)["alerts"]
    state["alerts"] = [alert for alert in alerts if stream in (None, alert["stream"])]
    if monitor is not None and not state["monitors"]:
        raise UserError(f"no monitor is named {monitor!r}")
    if stream is not None and limit != 0 and not state["streams"]:
        raise UserError(f"no stream is named {stream!r}")
    if as_json:
        click.echo(json.dumps(state))
        return

    print_table(("MONITOR", "SOURCE", "STATE", "STREAMS", "ROWS", "REJECTED"), _monitors(state["monitors"]))
    if state["streams"]:
        click.echo()
        header = ("MONITOR", "STREAM", "STATUS", "ROWS", "LAST ROW", "DRIFT", "BSI", "DBI", "")
        print_table(header, [_stream(each) for each in state["streams"]])
    hidden = sum(each["streams"] for each in state["monitors"]) - len(state["streams"])
    if hidden and stream is None:
        click.echo(f"... and {hidden:,} more; see --limit")
    if state["alerts"]:
        click.echo()
        lines = [(each["monitor"], each["kind"], each["summary"]) for each in state["alerts"]]
        print_table(("MONITOR", "ALERT", ""), lines[: SHOWN if limit is None else limit])


def _monitors(monitors: Sequence[dict[str, Any]]) -> list[Sequence[str]]:
    return [
        (
            each["monitor"],
            each["source"],
            each["problem"] or ("up" if each["source_up"] else "source down"),
            *(f"{count:,}" for count in (each["streams"], each["rows"], sum(each["rejected"].values()))),
        )
        for each in monitors
    ]


def _stream(stream: dict[str, Any]) -> Sequence[str]:
    progress = f" {stream['baseline_progress']:.0%}" if stream["status"] == "learning" else ""
    return (
        stream["monitor"],
        stream["stream"] or "-",
        stream["status"] + progress,
        f"{stream['rows']:,}",
        ago(time.time() - stream["last_seen"]),
        *("-" if stream[name] is None else f"{stream[name]:.3f}" for name in ("drift", "bsi", "dbi")),
        stream["waiting"] or "",
    )
