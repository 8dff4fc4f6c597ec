"""Prints a result as JSON or as text."""

import sys
from collections.abc import Callable, Iterable

import msgspec

from bsimon.monitor.cli.history.console import printable
from bsimon.monitor.measuring import Result


def print_result(result: Result, as_text: Callable[[Result], Iterable[str]] | None) -> None:
    """Its notes go to standard error as well."""
    for note in result["notes"]:
        print(printable(f"note: {note}"), file=sys.stderr)
    if as_text is None:
        # msgspec writes NaN and infinity as null.
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result), indent=2) + b"\n")
    else:
        text = "".join(f"{printable(line)}\n" for line in as_text(result))
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
