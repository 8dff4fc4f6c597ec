"""Frozen models to plain data and back.

A model is a dataclass or NamedTuple that holds arrays, scalars, None, tuples, dicts keyed by text, and other
models. It packs to a JSON tree and the arrays that the tree names. Unpacking builds only the classes that
the expected type's annotations lead to, so a file cannot name code to run.

Files hold the names of classes. One that is renamed keeps its first name there, as its attribute `STORED_AS`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays

Model = TypeVar("Model")


def pack(model: object, first: int = 0) -> tuple[Any, Arrays]:
    """Arrays are named by number, from `first`."""
    arrays: Arrays = {}
    return _take_apart(model, arrays, first), arrays


def unpack(kind: type[Model], tree: Any, arrays: Arrays) -> Model:
    """Rebuild what `pack` took apart. Raises ValueError if it is not a `kind`."""
    root: type = kind
    try:
        model = _build(tree, arrays, _classes_within(root))
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its contents do not fit: {error}") from None
    if not isinstance(model, kind):
        raise ValueError(f"it does not hold a {kind.__name__}")
    return model


def is_laid_out(array: NDArray[Any], shape: tuple[int, ...], *kinds: type) -> bool:
    return array.shape == shape and array.dtype.type in kinds


def layout_of(root: type) -> tuple[str, ...]:
    """The names and types of all that a `root` may hold."""
    return tuple(sorted(f"{name}{_hints(kind)}" for name, kind in _classes_within(root).items()))


# These two are not closures: one that calls itself would keep the arrays until the next garbage collection.
def _take_apart(value: Any, arrays: Arrays, first: int) -> Any:
    if isinstance(value, np.ndarray):
        name = str(first + len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if names := _field_names(type(value)):
        parts = {name: _take_apart(getattr(value, name), arrays, first) for name in names}
        return {"model": _stored_name(type(value)), "fields": parts}
    if isinstance(value, tuple):
        return [_take_apart(item, arrays, first) for item in value]
    if isinstance(value, Mapping):
        return {"mapping": {key: _take_apart(item, arrays, first) for key, item in value.items()}}
    raise TypeError(f"cannot store a {type(value).__name__}")


def _build(node: Any, arrays: Arrays, classes: dict[str, type]) -> Any:
    if isinstance(node, list):
        return tuple(_build(item, arrays, classes) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "mapping" in node:
        return {key: _build(item, arrays, classes) for key, item in node["mapping"].items()}
    kind = classes[node["model"]]
    parts = {name: _build(item, arrays, classes) for name, item in node["fields"].items()}
    for name, part in parts.items():
        if not _check_for(_hints(kind)[name])(part):
            raise TypeError(f"{kind.__name__}.{name} is of the wrong type")
    return kind(**parts)


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


@cache
def _check_for(hint: Any) -> Callable[[Any], bool]:
    """A test of whether a value is what the annotation says. It leaves an array's type and shape open."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return lambda value: any(_check_for(option)(value) for option in arguments)
    if origin is Literal:
        return lambda value: isinstance(value, str | int) and value in arguments
    if origin is tuple and arguments[-1:] == (...,):
        return lambda value: isinstance(value, tuple) and all(map(_check_for(arguments[0]), value))
    if origin in (dict, Mapping) and arguments:
        return lambda value: isinstance(value, dict) and all(map(_check_for(arguments[1]), value.values()))
    if origin is float:
        return lambda value: isinstance(value, int | float)
    return lambda value: origin is Any or not isinstance(origin, type) or isinstance(value, origin)


def _stored_name(kind: type) -> str:
    return str(vars(kind).get("STORED_AS", kind.__name__))


def _field_names(kind: type) -> tuple[str, ...]:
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
        if not isinstance(kind, type) or not _field_names(kind):
            waiting += get_args(kind)
        elif found.get(name := _stored_name(kind)) is not kind:
            if found.setdefault(name, kind) is not kind:
                raise TypeError(f"two stored models are called {name}")
            waiting += [*_hints(kind).values(), *kind.__subclasses__()]
    return found
