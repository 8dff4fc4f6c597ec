"""`bsimon run`."""

from pathlib import Path

import click

from monitor.cli.serving import listen_option, run_daemon
from monitor.config.load import load_config
from monitor.config.values import Address


@click.command("run")
@click.argument("config", type=click.Path(path_type=Path))
@listen_option
def command(config: Path, listen: Address | None) -> None:
    """Run the monitors of CONFIG until SIGTERM or Ctrl-C, serving their scores at /metrics."""
    run_daemon(load_config(config), listen)
