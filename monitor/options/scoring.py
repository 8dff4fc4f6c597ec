"""The flags that `replay` and `learn` share, and the config that they add up to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from bsimon.core.regimes.methods import METHODS
from bsimon.monitor.config.condition import parse_condition
from bsimon.monitor.config.load import describe_error, load_config
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.service import MonitorConfig
from bsimon.monitor.config.spans import parse_span
from bsimon.monitor.errors import UserError
from bsimon.monitor.options.input import Command, input_options, overlay_input

# flag: (section, key, placeholder, help)
_FLAGS = {
    "--window": ("window", "size", "N|DURATION", "The window's length. Default: from the baseline."),
    "--step": ("window", "step", "N|DURATION", "How often the window is scored. Default: from the window."),
    "--regimes": ("regimes", "count", "K", "How many regimes to learn. Default: automatic."),
    "--method": ("regimes", "method", "NAME", f"How regimes are learned: {', '.join(METHODS)}."),
    "--components": ("regimes", "components", "R", "Keep R singular values for the indices. Default: all."),
    "--volumes": ("regimes", "volumes", "FILE", "A table of state and volume, for labels alone."),
    "--lag": ("regimes", "lag", "N", "Rows between the two ends of a transition. Default: 1."),
    "--scale": (
        "regimes",
        "scale",
        "standard|none",
        "Whether distances are in units of each feature's spread. Default: standard.",
    ),
    "--false-alarm-rate": (
        "alerts",
        "false_alarm_rate",
        "R",
        "The share of healthy time that may be spent alerting. Default: 0.001.",
    ),
    "--for": ("alerts", "sustain", "N|DURATION", "How long drift must last before it fires."),
    "--settle-after": (
        "alerts",
        "settle_after",
        "N|DURATION|never",
        "When drift that has stopped getting worse becomes a change. Default: some hours to a day.",
    ),
    "--ignore-kinds": ("alerts", "ignore_kinds", "A,B", "Kinds of cause that raise no alert, such as stuck."),
    "--max-streams": ("limits", "streams", "N", "The most keys to follow. Default: 10000."),
}


def scoring_options(command: Command) -> Command:
    """Add the flags to a command. It takes them as `**options`, and hands those to `scoring_config`."""
    command = input_options(command)
    for flag, (section, key, placeholder, description) in reversed(_FLAGS.items()):
        command = click.option(flag, f"{section}_{key}", metavar=placeholder, help=description)(command)
    description = "Leave out rows from this time on."
    command = click.option("--until", metavar="TIME", help=description)(command)
    description = "Leave out rows before this time, such as 2024-03-01 or '2024-03-01 08:00'."
    command = click.option("--from", metavar="TIME", help=description)(command)
    description = "Judge and learn from only the rows in which this holds, such as 'load > 0'."
    command = click.option("--running", metavar="COMPARISON", help=description)(command)
    command = click.option("--monitor", metavar="NAME", help="Which monitor of the config to take.")(command)
    description = "Take the settings from a daemon's config. Flags override it."
    return click.option("--config", metavar="FILE", help=description)(command)


def scoring_config(options: Mapping[str, Any], baseline: str | None) -> ScoringConfig:
    config = _from_file(options["config"], options["monitor"])
    format, fields = overlay_input(options, config.format, config.fields)
    sections: dict[str, Any] = {"format": format, "fields": fields}
    changes: dict[str, dict[str, Any]] = {}
    for section, key, _, _ in _FLAGS.values():
        if (value := options[f"{section}_{key}"]) is not None:
            current = getattr(config, section)
            kept = {name: getattr(current, name) for name in current.model_fields_set}
            changes.setdefault(section, kept)[key] = value
    if baseline is not None:
        changes["baseline"] = _baseline(baseline)
    for section, values in changes.items():
        try:
            sections[section] = getattr(config, section).model_validate(values)
        except ValidationError as failure:
            error = failure.errors()[0]
            flags = [flag for flag, entry in _FLAGS.items() if entry[:2] == (section, *error["loc"][:1])]
            raise UserError(f"{flags[0] if flags else '--' + section}: {describe_error(error)}") from None
    if (running := options["running"] or config.running) is not None:
        try:
            parse_condition(running).check(fields)
        except ValueError as error:
            raise UserError(f"--running: {error}") from None
    return config.model_copy(update=sections | {"running": running})


def check_input(files: Sequence[str], config: ScoringConfig, options: Mapping[str, Any]) -> None:
    """Rows come from files, or else from a source that keeps its history."""
    keeps_history = isinstance(config, MonitorConfig) and config.source.type == "prometheus"
    if not files and not keeps_history:
        raise click.UsageError(
            "Missing argument 'FILE...'. Only a --config with a prometheus source needs none."
        )
    if not files and options["from"] is None:
        raise UserError("say with --from where to begin in Prometheus's history, such as --from 2024-03-01")


def _from_file(path: str | None, name: str | None) -> ScoringConfig:
    if path is None:
        if name is not None:
            raise UserError("--monitor picks one of a config's monitors, so it needs --config")
        return ScoringConfig()
    monitors = load_config(path, without=("notify",)).monitors
    chosen = [monitor for monitor in monitors if name in (None, monitor.name)]
    if len(chosen) != 1:
        names = ", ".join(monitor.name for monitor in monitors)
        raise UserError(f"choose one of the monitors in {path} with --monitor: {names}")
    return chosen[0]


def _baseline(text: str) -> dict[str, str]:
    """A length if it reads as one, else a file. `./400` names a file called 400."""
    if text.lower() != "auto":
        try:
            parse_span(text, allow_zero=True)
        except ValueError:
            if not Path(text).expanduser().exists():
                raise UserError(
                    f"--baseline: {text!r} is no number of rows, duration (such as 24h) or existing file"
                ) from None
            return {"file": text}
    return {"size": text}
