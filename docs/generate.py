"""Write the tables of the reference pages from the code: `python docs/generate.py`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo

from bsimon.monitor.config.schema import keys_of, sections_in, type_of
from bsimon.monitor.config.service import Config
from bsimon.monitor.metrics import DAEMON_FAMILIES, STREAM_FAMILIES

MARK = "<!-- The rest of this page is written by docs/generate.py. -->\n"


def configuration() -> Iterator[str]:
    found = list(sections(Config, "Top level"))
    kinds = [section for section, _ in found]
    for index, (section, title) in enumerate(found):
        # A section that several others hold is written once, below them all.
        if section in kinds[index + 1 :]:
            continue
        shared = ", in each source and notifier that has it" if section in kinds[:index] else ""
        yield f"\n### {title}{shared}\n\n{section.__doc__}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
        for key, field in sorted(keys_of(section).items(), key=lambda entry: not entry[1].is_required()):
            yield f"| `{key}` | {default_of(key, field)} | {meaning_of(field)} |\n"


def sections(section: type[BaseModel], title: str) -> Iterator[tuple[type[BaseModel], str]]:
    """A section and all those under it, each with its title."""
    yield section, title
    for key, field in keys_of(section).items():
        choices = sections_in(field.annotation)
        for inner in choices:
            name = f"{key}: {{type: {type_of(inner)}}}" if len(choices) > 1 else key
            yield from sections(inner, f"`{name}`")


def default_of(key: str, field: FieldInfo) -> str:
    default = field.default
    if field.is_required():
        return "required"
    if key == "for":
        return "`0s`"
    if default is None or default == () or isinstance(default, BaseModel):
        return ""
    if isinstance(default, ByteSize):
        return f"`{default.human_readable()}`"
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


def meaning_of(field: FieldInfo) -> str:
    text = field.description or ("See below." if sections_in(field.annotation) else "")
    if get_origin(field.annotation) is Literal:
        *others, last = (f"`{choice}`" for choice in get_args(field.annotation))
        text += f" One of {', '.join(others)} or {last}." if others else f" {last}"
    return text.strip().replace("|", "\\|")


def metrics() -> Iterator[str]:
    for title, families in (
        ("each stream", STREAM_FAMILIES),
        ("each monitor, and the daemon", DAEMON_FAMILIES),
    ):
        yield f"\n## For {title}\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
        for family in families:
            labels = ", ".join(f"`{label}`" for label in family.labels)
            yield f"| `{family.name}` | {family.empty().type} | {labels} | {family.help} |\n"


def pages() -> dict[Path, str]:
    """What each page should hold: its own text down to the mark, and then the tables."""
    tables = {"configuration.md": configuration(), "metrics.md": metrics()}
    paths = {Path(__file__).with_name(name): "".join(table) for name, table in tables.items()}
    return {path: path.read_text("utf-8").partition(MARK)[0] + MARK + table for path, table in paths.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
