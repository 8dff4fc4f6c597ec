"""`bsimon check`."""

from pathlib import Path

import click

from bsimon.monitor.config.load import load_config


@click.command("check")
@click.argument("config", type=click.Path(path_type=Path))
def command(config: Path) -> None:
    """Validate CONFIG, and that the files it names can be read, without starting anything."""
    monitors = load_config(config).monitors
    listing = ", ".join(f"{monitor.name} ({monitor.source.type})" for monitor in monitors)
    click.echo(f"{config} is valid. Monitors: {listing}")
