"""A config file to a `Config`, or to one message that says what to mend and where."""

import os
from difflib import SequenceMatcher
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bsimon.monitor.config.document import COMMA_HINT, Document, Location
from bsimon.monitor.config.schema import every_key, keys_of, secret_keys, sections_in, type_of
from bsimon.monitor.config.service import Config, ServerConfig
from bsimon.monitor.errors import UserError

_WORDING = {
    "missing": "is required",
    "too_short": "must not be empty",
    "tuple_type": "must be a list",
    "string_type": "must be text",
    "path_type": "must be a path",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "model_type": "must hold keys and values",
    "model_attributes_type": "must hold keys and values",
    "union_tag_not_found": "needs a type",
}
Part = TypeVar("Part", bound=ServerConfig)


def load_config(path: Path | str, without: tuple[str, ...] = ()) -> Config:
    """Raises UserError, whose message holds no secret. The top-level keys in `without` are not read."""
    config, document = _load(Config, path, without)
    _check_monitors(config, document)
    return config.model_copy(update={"state_dir": config.state_dir or _default_state_dir(document.path)})


def load_server(path: Path | str) -> ServerConfig:
    """Only how to reach the daemon, for someone who lacks the secrets of its sources and notifiers."""
    return _load(ServerConfig, path, without=("monitors", "notify"))[0]


def _load(part: type[Part], path: Path | str, without: tuple[str, ...]) -> tuple[Part, Document]:
    known = {key.rpartition(".")[2] for key in every_key(Config)}
    document = Document(Path(path), known, secret_keys(Config), without)
    try:
        config = part.model_validate(document.content, context={"folder": document.path.absolute().parent})
    except ValidationError as failure:
        # A misspelt key also makes the right one missing, so it comes first.
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _explain(errors[0], document) from None
    return config, document


def _default_state_dir(config: Path) -> Path:
    """systemd names the folders of `StateDirectory=` in the environment, with colons between them."""
    given = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return Path(given) if given else config.absolute().with_name(f"{config.name}.state")


def describe_error(error: ErrorDetails) -> str:
    """What is wrong with a value, as the rest of a sentence that starts with its name."""
    context = error.get("ctx", {})
    if error["type"] == "value_error":
        return str(context["error"])
    if error["type"] == "union_tag_invalid":
        return f"the type {context['tag']!r} is unknown; use one of {context['expected_tags']}"
    return _WORDING.get(error["type"], error["msg"].replace("Input should", "must"))


def _explain(error: ErrorDetails, document: Document) -> UserError:
    location, owner, inner = _follow(error["loc"])
    if error["type"] == "extra_forbidden":
        return document.error(location, _unknown_key(location, owner, document))
    if error["type"] == "union_tag_not_found":
        for key in error["input"]:
            if not any(key in keys_of(section) for section in inner):
                return document.error((*location, key), _unknown_key((*location, key), inner[0], document))
    message = f"{_dotted(location) or 'the config'}: {describe_error(error)}"
    if error["type"] in ("model_type", "model_attributes_type") and inner:
        keys = ["type"] if len(inner) > 1 else keys_of(inner[0])
        message += f" ({', '.join(keys)})"
    return document.error((*location, "type") if error["type"] == "union_tag_invalid" else location, message)


def _follow(steps: Location) -> tuple[Location, type[BaseModel], list[type[BaseModel]]]:
    """Where in the file pydantic's location is, the section that owns it, and the sections it may hold."""
    location: list[str | int] = []
    owner: type[BaseModel] = Config
    inner = [owner]
    for step in steps:
        if isinstance(step, int):
            location.append(step)
        elif len(inner) > 1:
            inner = [section for section in inner if type_of(section) == step]
        elif inner:
            owner = inner[0]
            location.append(step)
            field = keys_of(owner).get(step)
            inner = sections_in(field.annotation) if field else []
    return tuple(location), owner, inner


def _unknown_key(location: Location, owner: type[BaseModel], document: Document) -> str:
    key = str(location[-1])
    # `{token:abc}`, without the space, is one key that holds the secret.
    name, colon, _ = key.replace("=", ":").replace(" ", ":").partition(":")
    if colon and name in keys_of(owner):
        return f"write a colon and a space after {name!r}"
    if location in document.after_commas:
        return f"a key is unknown; {COMMA_HINT}"
    nearest = max(keys_of(owner), key=lambda known: SequenceMatcher(None, name.lower(), known).ratio())
    message = f"unknown key {name[:60]!r}"
    if len(location) > 1:
        message += f" in {_dotted(location[:-1])}"
    message += f"; the nearest known key is {nearest!r}"
    if homes := [path for path in every_key(Config) if path.rpartition(".")[2] == key]:
        message += f" (or did you mean {homes[0]}?)"
    return message


def _dotted(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _check_monitors(config: Config, document: Document) -> None:
    names = [monitor.name for monitor in config.monitors]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise document.error(("monitors", index, "name"), f"two monitors are named {name!r}")
    readers = [index for index, monitor in enumerate(config.monitors) if monitor.source.type == "stdin"]
    if len(readers) > 1:
        raise document.error(("monitors", readers[1], "source"), "only one monitor can read standard input")
