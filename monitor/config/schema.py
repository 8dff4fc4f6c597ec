"""Walking the schema, for error messages and the reference page."""

from typing import get_args

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo


def keys_of(section: type[BaseModel]) -> dict[str, FieldInfo]:
    """A section's fields, by the names that they have in YAML."""
    return {field.alias or name: field for name, field in section.model_fields.items()}


def sections_in(annotation: object) -> list[type[BaseModel]]:
    """The sections that a field may hold, inside any union or list."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def type_of(section: type[BaseModel]) -> str:
    """The `type` that selects a section among its alternatives."""
    return str(get_args(section.model_fields["type"].annotation)[0])


def every_key(section: type[BaseModel], prefix: str = "") -> list[str]:
    """The dotted path of each key in and under a section."""
    paths = []
    for key, field in keys_of(section).items():
        paths.append(prefix + key)
        for inner in sections_in(field.annotation):
            paths += every_key(inner, f"{prefix}{key}.")
    return paths


def secret_keys(section: type[BaseModel]) -> set[str]:
    """The names of the keys, in and under a section, that hold secrets."""
    keys = set()
    for key, field in keys_of(section).items():
        keys |= {key} if _holds_secret(field.annotation) else set()
        keys = keys.union(*map(secret_keys, sections_in(field.annotation)))
    return keys


def _holds_secret(annotation: object) -> bool:
    return annotation is SecretStr or any(map(_holds_secret, get_args(annotation)))
