"""Keyword arguments as the flags of the same names, and errors about flags as errors about arguments.

`bsimon.monitor.options` is the only list of options, so the two interfaces cannot drift apart.
"""

import difflib
import keyword
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import click

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.options.scoring import scoring_config, scoring_options

# Quoted text is the user's own. A flag may be followed by a value, and by its key in a config.
_FLAG = re.compile(
    r"(?<!\w)'(?!--)[^']*'|'?(?<![\w-])--([a-z][a-z-]*)'?"
    r"(?:(?: ([^()]{1,40}?))? \([a-z_]+\.[a-z_]+\)| \(\1\))?"
)


class InputError(ValueError):
    """A table or an option cannot be used. The message says why, and names the argument."""


def parse(
    add_flags: Callable[[click.Command], click.Command],
    options: Mapping[str, object],
    without: Collection[str] = (),
) -> dict[str, Any]:
    """What a command with those flags would be handed, given these options. None leaves an option unset."""
    command = add_flags(click.Command(None))
    known = {_argument(flag.opts[0]): flag for flag in command.params if flag.opts[0] not in without}
    words = []
    for given, value in options.items():
        if (name := _argument(given.rstrip("_"))) not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            raise TypeError(
                f"there is no option {given!r}" + "".join(f"; did you mean {n!r}?" for n in nearest)
            )
        if value is not None:
            words.append(f"{known[name].opts[0]}={_written(value)}")
    try:
        return command.make_context("bsimon", words).params
    except click.UsageError as error:
        raise UserError(error.format_message()) from None


def parse_scoring(
    options: Mapping[str, object], baseline: object, without: Collection[str] = ()
) -> tuple[ScoringConfig, dict[str, Any]]:
    """The config that the options of `replay` or `learn` add up to, and the flags' values."""
    flags = parse(scoring_options, options, without)
    return scoring_config(flags, None if baseline is None else _written(baseline)), flags


@contextmanager
def naming_arguments() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise InputError(in_arguments(str(error))) from None


def in_arguments(text: str) -> str:
    """`--date-order dmy (fields.date_order)` becomes `date_order=dmy`."""

    def reworded(match: re.Match[str]) -> str:
        return f"`{_argument(match[1])}{'=' + match[2] if match[2] else ''}`" if match[1] else match[0]

    return _FLAG.sub(reworded, text)


def _argument(flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    return name + "_" * keyword.iskeyword(name)


def _written(value: object) -> str:
    """As it would be typed after its flag."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, os.PathLike):  # A file called 400 must not be taken for a number of rows.
        return str(Path(value).expanduser().absolute())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_written, value))
    return str(value)
