"""What `run` and `demo` share."""

import signal
import sys
from collections.abc import Callable

import click

from monitor.config.service import Config
from monitor.config.values import Address, parse_address

listen_option = click.option(
    "--listen",
    type=parse_address,
    metavar="HOST:PORT",
    help="Where to serve HTTP, in place of the config's address or 127.0.0.1:19464. Port 0 takes a free one.",
)


def run_daemon(config: Config, listen: Address | None, announce: Callable[[str], None] | None = None) -> None:
    # The imports take a second, and a stop during them should be as clean as any other.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    from monitor.daemon.process import serve
    from monitor.logs import start_logging

    start_logging(config.log_level)
    serve(config.model_copy(update={"listen": listen or config.listen}), announce)
