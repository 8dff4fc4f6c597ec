"""A draft as commented YAML. Whatever a column or file is called, its name stays text."""

import re
import textwrap
from pathlib import Path

import yaml

from bsimon.monitor.cli.draft.inference import Draft
from bsimon.monitor.config.base import Section
from bsimon.monitor.engine.learning import DEFAULT_ROWS
from bsimon.monitor.engine.sentences import count
from bsimon.monitor.formats.names import listed

_WIDTH = 110
_COMMENT_COLUMN = 34
_MOST_FEATURES_SHOWN = 100
_AMPLE_ROWS = 200
_PAST_ALERTS = " Alerts in the file's past are sent too; to avoid that, add this after the first run."


def write_config(draft: Draft) -> str:
    """The text of a config that `check` accepts."""
    name = re.sub(r"[^\w-]+", "-", _stem(draft.path) if draft.path else "").strip("-")[:60] or "sample"
    format = _settings(draft.format, draft.reasons)
    lines = [
        *_summary(draft),
        "",
        _line(0, "listen: 127.0.0.1:19464", "The live page and /metrics."),
        _line(0, "# state_dir: state", "Where what was learned is kept. Default: beside this file."),
        "monitors:",
        f"  - name: {_scalar(name)}",
        *_source(draft, name),
        *(["    format:", *format] if format else []),
        "    fields:",
        *_settings(draft.fields, draft.reasons),
        *_unset_fields(draft),
        "    baseline:",
        *_baseline(draft),
        _line(4, "window: {size: auto, step: auto}", "Rows, or durations such as 10m and 30s."),
        "    regimes: {method: auto, count: auto}",
        "    alerts:",
        _line(6, "false_alarm_rate: 0.001", "The share of healthy time that may be spent alerting."),
        "",
        *_comment(0, "Whom to tell." + (_PAST_ALERTS if draft.followable else "")),
        "# notify:",
        '#   - {type: webhook, url: "${ALERT_HOOK}"}',
    ]
    return "\n".join(lines) + "\n"


def _stem(path: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name)).stem


def _summary(draft: Draft) -> list[str]:
    batch = draft.batch
    seen = count(len(batch), "row") + (f" in {count(len(batch.keys.names), 'stream')}" if batch.keys else "")
    skipped = (f"Skipped {count(bad.count, 'record')}, such as {bad.example}" for bad in batch.rejections)
    return [
        *_comment(0, f"Inferred from {seen} of {draft.path.name if draft.path else 'standard input'}."),
        *_comment(0, "Save this, then start it with `bsimon run CONFIG`."),
        *(line for note in (*draft.notes, *skipped) for line in _comment(0, f"- {note}")),
    ]


def _source(draft: Draft, name: str) -> list[str]:
    if draft.path is None:
        return ["    source: {type: stdin}"]
    if draft.followable:
        return [
            "    source:",
            _line(6, "type: file", "Read from its start, then followed as it grows."),
            f"      path: {_scalar(str(draft.path))}",
        ]
    why = "Only plain text, a record a line and oldest first, can be followed. So the sample is the baseline,"
    return [*_comment(4, f"{why} and new rows are posted to /ingest/{name}."), "    source: {type: http}"]


def _unset_fields(draft: Draft) -> list[str]:
    lines = []
    if draft.batch.times is None:
        lines.append(_line(6, "# time: COLUMN", "None is used, so rows are counted."))
    if draft.time_format:
        lines.append(
            _line(6, f"# time_format: {_scalar(draft.time_format)}", "As found. If set, no other is read.")
        )
    if not draft.batch.keys:
        lines.append(_line(6, "# key: COLUMN", "If the rows come from several machines."))
    if not draft.batch.states:
        lines.append(
            _line(6, "# state: COLUMN", "If a column names the mode. Otherwise regimes are learned.")
        )
    if not draft.fields.ignore:
        lines.append(_line(6, "# ignore: [COLUMN]", "Numbers that are no readings, such as fault labels."))
    return [*lines, *_comment(6, f"Readings to watch: {listed(draft.features, _MOST_FEATURES_SHOWN)}.")]


def _baseline(draft: Draft) -> list[str]:
    advice = _comment(6, "It must be healthy, and should visit every mode of operation several times.")
    if draft.path and not draft.followable:
        return [*advice, f"      file: {_scalar(str(draft.path))}"]
    if draft.baseline_rows == DEFAULT_ROWS:
        # A number would stop a young stream's baseline from growing, as it does in `replay`.
        return [
            *advice,
            _line(
                6,
                "size: auto",
                f"The first {DEFAULT_ROWS:,} rows, and more if needed. Or a span, such as 7d.",
            ),
        ]
    filled = (
        "The sample can fill it" if draft.baseline_rows <= len(draft.batch) else "More than the sample has"
    )
    if draft.batch.keys and draft.baseline_rows < _AMPLE_ROWS:
        advice += _comment(
            6, "These streams are short. Like machines can share one from `bsimon learn`: give `file`."
        )
    return [*advice, _line(6, f"size: {draft.baseline_rows}", f"Each stream's first rows. {filled}.")]


def _settings(section: Section, reasons: dict[str, str]) -> list[str]:
    return [
        _line(6, f"{key}: {_scalar(value)}", reasons.get(key, "As given."))
        for key, value in section.model_dump(exclude_defaults=True).items()
    ]


def _scalar(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_scalar, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_scalar(key)}: {_scalar(own)}' for key, own in value.items())}}}"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[A-Za-z][\w.-]*", value, re.ASCII) and yaml.safe_load(value) == value:
        return value
    literal = re.sub(r"\$\{[^}]*\}", r"$\g<0>", value)  # Or it would be read from the environment.
    return yaml.safe_dump(literal, default_style='"', allow_unicode=True, width=float("inf")).strip()


def _line(indent: int, text: str, remark: str) -> str:
    return f"{' ' * indent + text:<{_COMMENT_COLUMN}}  # {_printable(remark)}"


def _comment(indent: int, text: str) -> list[str]:
    margin = " " * indent + "# "
    return textwrap.wrap(
        _printable(text),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin + "  ",
        break_on_hyphens=False,
    )


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
