"""Frozen models to plain data and back.

A model is a dataclass or NamedTuple that holds arrays, scalars, None, tuples, dicts keyed by text, and other
models. It packs to a JSON tree and the arrays that the tree names. Unpacking builds only the classes that
the expected type's annotations lead to, so a file cannot name code to run.
"""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from core.arrays import Arrays

Model = TypeVar("Model")


def pack(model: object) -> tuple[Any, Arrays]:
    arrays: Arrays = {}

    def walk(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value
            return {"array": name}
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if names := _field_names(type(value)):
            parts = {name: walk(getattr(value, name)) for name in names}
            return {"model": type(value).__name__, "fields": parts}
        if isinstance(value, tuple):
            return [walk(item) for item in value]
        if isinstance(value, Mapping):
            return {"mapping": {key: walk(item) for key, item in value.items()}}
        raise TypeError(f"cannot store a {type(value).__name__}")

    return walk(model), arrays


def unpack(kind: type[Model], tree: Any, arrays: Arrays) -> Model:
    """Rebuild what `pack` took apart. Raises ValueError if it is not a `kind`."""
    root: type = kind
    classes = _classes_within(root)

    def walk(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(walk(item) for item in node)
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        if "mapping" in node:
            return {key: walk(item) for key, item in node["mapping"].items()}
        return classes[node["model"]](**{name: walk(item) for name, item in node["fields"].items()})

    try:
        model = walk(tree)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its contents do not fit: {error}") from None
    if not isinstance(model, kind):
        raise ValueError(f"it does not hold a {kind.__name__}")
    return model


def _field_names(kind: Any) -> tuple[str, ...]:
    if not isinstance(kind, type):
        return ()
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return tuple(getattr(kind, "_fields", ()))


@cache
def _classes_within(root: type) -> dict[str, type]:
    """The models that `root` may hold, by name, subclasses included."""
    found: dict[str, type] = {}
    waiting: list[Any] = [root]
    while waiting:
        kind = waiting.pop()
        if not _field_names(kind):
            waiting += get_args(kind)
        elif found.get(kind.__name__) is not kind:
            if found.setdefault(kind.__name__, kind) is not kind:
                raise TypeError(f"two stored models are called {kind.__name__}")
            waiting += [*get_type_hints(kind).values(), *kind.__subclasses__()]
    return found
