"""A function's result, with the parts of it that the gateway must be able to read.

A condition, a `.map` or a task of another type reads a result through an expression, which can look only
into plain JSON. So the trace tells each function of those *uses*. A result that is not small and plain
then carries a part for each, and the expression takes the part if it is there.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from math import isfinite
from typing import Any

from porpoise._values import INLINE_BYTES, ITEMS, MARK, WHOLE, follow, node, pack, room_after, spelt

# A task may leave 1,000 artifacts, of which some are the author's own.
_MAX_PAGES = 900
# Of the 1 MiB that outputs may have.
_INLINE_PAGES_BYTES = 640 << 10
# What the results of all the items of a map may take of the 32 MiB that one task can be given.
GATHERED_BYTES = 12 << 20
# The most artifacts that one task can be given. Making more would not help a map to be gathered.
_MAX_GATHERED_ARTIFACTS = 20_000

# The kind is `items`, `truth`, `json`, `compared`, or `plain` for a result that must be JSON as it stands.
Use = tuple[str, Sequence[Any]]


def part_key(kind: str, path: Sequence[Any]) -> str:
    return f"{MARK}.{kind}{spelt(path)}"


def publish(result: object, uses: Sequence[Use], width: int) -> Any:
    """The output `result`, for one of `width` items."""
    room = min(INLINE_BYTES, GATHERED_BYTES // width) if width <= _MAX_GATHERED_ARTIFACTS else INLINE_BYTES
    is_plain = room_after(result, room) >= 0
    if not uses:
        return result if is_plain else pack(result, room)
    found = []
    for kind, path in uses:
        try:
            part = follow(result, path)
        except (LookupError, AttributeError, TypeError):
            # What reads it may be in a branch that is not taken, and otherwise fails by itself.
            continue
        if kind == "items" and (isinstance(part, (str, bytes, Mapping)) or not isinstance(part, Iterable)):
            raise TypeError(f"{_name(path)} is mapped over, and is {_described(part)} and not a list")
        if kind == "plain" and room_after(part, INLINE_BYTES) < 0:
            advice = "so each must be small, plain JSON; gather them in a function first"
            raise TypeError(f"the results of this map go to a task that is not a function, {advice}")
        found.append((kind, path, part))
    if is_plain or any(kind == "plain" for kind, _ in uses):
        return result
    parts: dict[str, Any] = {MARK: "parts"}
    lists = sum(kind == "items" for kind, _, _ in found)
    for kind, path, part in found:
        if kind == "items":
            parts[part_key(kind, path)] = _pages(list(part), lists, width)
        elif kind == "truth":
            parts[part_key(kind, path)] = bool(part)
        else:
            from porpoise._scalars import comparable

            parts[part_key(kind, path)] = _readable(comparable(part) if kind == "compared" else part, path)
    if type(result) is not list or ITEMS not in parts:
        parts[WHOLE] = pack(result, room // 4)
    return parts


def _pages(elements: list[object], lists: int, width: int) -> dict[str, Any]:
    """An item of the map gets only the page that holds its element."""
    size = max(1, -(-len(elements) // max(1, _MAX_PAGES // lists)))
    starts = range(0, len(elements), size)
    room = min(_INLINE_PAGES_BYTES, GATHERED_BYTES // width) // lists // max(1, len(starts))
    pages = [node("page", pack(elements[at : at + size], room, overhead=0), start=at) for at in starts]
    return {"length": len(elements), "size": size, "pages": pages}


def _readable(part: object, path: Sequence[Any]) -> Any:
    def refuse(value: object) -> Any:
        raise TypeError(
            f"{_name(path)} goes to a condition or to a task that is not a function, which take only JSON, "
            f"and it holds {_described(value)}; pass files to such a task with `artifacts` and `inputs`"
        )

    return to_json(part, lambda value: refuse(value) if isinstance(value, os.PathLike) else None, refuse)


def to_json(value: Any, first: Callable[[Any], Any], refuse: Callable[[Any], Any]) -> Any:
    """What is not Python gets this in place of a value. `first` may give it instead, or else `None`."""
    from porpoise import _scalars

    def convert(value: Any) -> Any:
        if (given := first(value)) is not None:
            return given
        if isinstance(value, Enum):
            return convert(value.value)
        if isinstance(value, float):
            return value if isfinite(value) else refuse(value)
        if value is None or isinstance(value, (str, bool)) or room_after(value, 64, depth=0) >= 0:
            return value
        if isinstance(value, (list, tuple, range)):
            return [convert(element) for element in value]
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {key: convert(element) for key, element in value.items()}
        if hasattr(value, "tolist") and not isinstance(value, memoryview):
            return convert(value.tolist())
        if hasattr(value, "year") or hasattr(value, "tzinfo"):
            return value.isoformat()
        scalar = _scalars.write(value)
        return scalar[1] if scalar and scalar[0] != "timedelta" else refuse(value)

    return convert(value)


def _name(path: Sequence[Any]) -> str:
    return f"`result{spelt(path)}`" if path else "the result"


def _described(value: object) -> str:
    return repr(value) if value is None or isinstance(value, float) else f"a {type(value).__name__}"
