"""What `run` and `demo` share."""

import os
import signal
import sys
from collections.abc import Callable, Mapping

import click

from bsimon.monitor.config.service import Config
from bsimon.monitor.config.values import parse_address
from bsimon.monitor.errors import UserError

listen_option = click.option(
    "--listen",
    type=parse_address,
    metavar="HOST:PORT",
    help="Where to serve HTTP, in place of the config's address or 127.0.0.1:19464. Port 0 takes a free one.",
)


def run_daemon(
    read: Callable[[], Config], flags: Mapping[str, object], announce: Callable[[str], None] | None = None
) -> None:
    """The `flags` that were given stand in for the config's keys, also after a reload."""

    def reread() -> Config:
        return read().model_copy(update={key: value for key, value in flags.items() if value})

    if not hasattr(signal, "SIGHUP"):
        raise UserError("the daemon needs Linux or macOS; on Windows, run it in WSL or a container")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config = reread()
    # The imports take a second, and a stop during them should be as clean as any other.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    # Huge pages would make the room that a fleet's arrays hold in reserve resident.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from bsimon.monitor.logs import start_logging
    from bsimon.monitor.runtime.process import serve

    start_logging(config.log_level)
    serve(config, reread, announce)
