"""`bsimon warm`."""

import time

import click

from bsimon.core import compiling


@click.command("warm")
def command() -> None:
    """Compile the numerical code for this machine now, so that no later start has to.

    Run it after installing or upgrading, as the user who installed. Everyone else can use the result.
    """
    from bsimon.monitor.warming import exercise

    click.echo("Compiling whatever is not compiled yet. This can take a minute or two.", err=True)
    compiled: list[None] = []
    compiling.watchers[:] = [lambda: compiled.append(None)]
    started = time.monotonic()
    exercise()
    click.echo(f"Compiled {len(compiled)} kernels in {time.monotonic() - started:.0f} s.", err=True)
