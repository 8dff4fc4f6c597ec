"""The command line. A command is one file that defines `command`, and one line in `COMMANDS`."""

import os
import sys
from importlib import import_module

import click

from bsimon.monitor.cli.compiling import announce_compiling
from bsimon.monitor.errors import UserError

COMMANDS = {
    "demo": "Watch a simulated plant develop a fault.",
    "run": "Run the daemon.",
    "replay": "Score history, as fast as it goes.",
    "learn": "Save a baseline for run and replay to use.",
    "init": "Look at a sample and print a config for it.",
    "check": "Validate a config without starting anything.",
    "status": "Show the streams of a running daemon.",
    "incidents": "List the open and past incidents of a running daemon.",
    "acknowledge": "Say that an incident is seen, and real.",
    "accept": "Say that an incident is harmless, so that it joins what is normal.",
    "pause": "Pause streams for maintenance.",
    "resume": "End a pause.",
    "relearn": "Have streams, or one replaced sensor, learn anew what is normal.",
    "undo": "Take back a stream's last accept or relearn.",
    "notify": "Send a test alert to each notifier of a config.",
    "score": "Score one table with every measure.",
    "balance": "Give the index between two columns of shares.",
    "warm": "Compile now, so that no later start has to.",
}


class LazyGroup(click.Group):
    """Imports a command only when it is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="bsimon")
def bsimon() -> None:
    """Learn how a machine behaves when healthy, and say when and how it drifts."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 0 done, 2 bad usage, config or input, 1 anything else."""
    # The matrices are small, so BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    announce_compiling()
    try:
        return int(bsimon.main(arguments, prog_name="bsimon", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        return _fail(error.format_message().rstrip(".") + "." + hint, 2)
    except (UserError, click.ClickException) as error:
        return _fail(str(error), 2)
    except click.Abort:
        return _fail("interrupted", 1)
    except OSError as error:
        return _fail(str(error), 1)


def _fail(message: str, status: int) -> int:
    print(f"bsimon: {message}", file=sys.stderr)
    return status
