"""A workflow's params, from the signature of its function."""

from __future__ import annotations

import inspect
import types
import typing
from collections import abc
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from porpoise._context import Site, TraceError
from porpoise._future import Future
from porpoise._steps import Entry, lookup
from porpoise._terms import Data, Reader
from porpoise._workflow import Workflow

# For each class, the param's type, and the kind of node that makes one of a param's JSON.
_TYPES: dict[object, tuple[str, str | None]] = {
    str: ("string", None),
    int: ("integer", None),
    float: ("number", "float"),
    bool: ("boolean", None),
    list: ("array", None),
    abc.Sequence: ("array", None),
    abc.Iterable: ("array", None),
    tuple: ("array", "tuple"),
    dict: ("object", None),
    abc.Mapping: ("object", None),
    date: ("string", "date"),
    datetime: ("string", "datetime"),
    time: ("string", "time"),
    Decimal: ("string", "decimal"),
    UUID: ("string", "uuid"),
    Path: ("string", "path"),
    type(Path()): ("string", "path"),
    object: ("any", None),
    Any: ("any", None),
}
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))


def declare(workflow: Workflow[...], reader: Reader) -> tuple[dict[str, Entry], inspect.BoundArguments]:
    """The `params` of the workflow file, and the futures to call the function with."""
    function = inspect.unwrap(workflow.function)
    site = Site(function.__code__, -1, function.__code__.co_firstlineno)
    signature = inspect.signature(function)
    declared, futures = {}, signature.bind_partial()
    for name, parameter in signature.parameters.items():
        try:
            keys, kind = _declaration(parameter, function.__globals__, reader)
        except TraceError as error:
            raise TraceError(f"the param `{name}`: {error.message}", error.help, site, name) from None
        declared[name] = Entry(keys, site, name)
        futures.arguments[name] = Future(Data(f"the param `{name}`", "params" + lookup(name), kind=kind))
    return declared, futures


def _declaration(
    parameter: inspect.Parameter, names: dict[str, Any], reader: Reader
) -> tuple[dict[str, Any], str | None]:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TraceError("a workflow cannot take any number of arguments", "take a list or a dict")
    keys: dict[str, Any] = {}
    default, annotation = parameter.default, _evaluated(parameter.annotation, names)
    if annotation is parameter.empty:
        is_known = default is not None and default is not parameter.empty and not isinstance(default, Future)
        annotation = type(default) if is_known else Any
    kind = _describe(annotation, keys)
    if default is parameter.empty:
        keys["required"] = True
    elif default is not None:
        keys["default"] = reader.setting(default, literal=True)
    return keys, kind


def _evaluated(annotation: object, names: dict[str, Any]) -> object:
    if not isinstance(annotation, str):
        return annotation
    try:
        # Python 3.9 cannot evaluate `|` between types.
        return eval(annotation.removesuffix("| None"), names)
    except (NameError, TypeError):
        return inspect.Parameter.empty


def _describe(annotation: Any, keys: dict[str, Any]) -> str | None:
    """Adds what the annotation says to `keys`, and gives the kind of node."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        keys.update(("description", text) for text in arguments[1:] if isinstance(text, str))
        return _describe(arguments[0], keys)
    if origin is typing.Literal:
        keys["enum"] = [choice for choice in arguments if choice is not None]
        return None
    if origin in _UNIONS:
        choices = [choice for choice in arguments if choice is not type(None)]
        if set(choices) == {int, float}:
            keys["type"] = "number"
            return None
        return _describe(choices[0] if len(choices) == 1 else Any, keys)
    if hasattr(annotation, "__supertype__"):
        return _describe(annotation.__supertype__, keys)
    is_typed_dict = isinstance(annotation, type) and hasattr(annotation, "__total__")
    if (found := _TYPES.get(dict if is_typed_dict else origin or annotation)) is None:
        raise TraceError(
            f"a run cannot be started with a value of type {getattr(annotation, '__name__', annotation)}",
            "use str, int, float, bool, list, dict, date, datetime, Decimal or Path; for a choice, Literal",
        )
    keys["type"] = found[0]
    return found[1]
