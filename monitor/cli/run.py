"""`bsimon run`."""

from pathlib import Path

import click

from bsimon.monitor.cli.serving import listen_option, run_daemon
from bsimon.monitor.config.load import load_config
from bsimon.monitor.config.values import Address, parse_state_folder


@click.command("run")
@click.argument("config", type=click.Path(path_type=Path))
@listen_option
@click.option(
    "--state-dir",
    type=parse_state_folder,
    metavar="DIR|none",
    help="Where to keep state; none keeps nothing. Default: the config's state_dir, or CONFIG.state.",
)
def command(config: Path, listen: Address | None, state_dir: Path | str | None) -> None:
    """Run the monitors of CONFIG until SIGTERM or Ctrl-C, serving the live page and /metrics.

    SIGHUP reloads CONFIG.
    """
    run_daemon(lambda: load_config(config), {"listen": listen, "state_dir": state_dir})
