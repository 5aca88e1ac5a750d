"""Python values as JSON, and back.

Plain JSON stands for itself. All else is a *node*: an object whose key `$porpoise` names its kind. A
dict with such a key of its own becomes a node too, so `decode` meets only nodes that this package made.
Values from anywhere else, such as params, reach it inside a `data` node, into which it never looks.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from json.encoder import encode_basestring_ascii
from math import isfinite
from typing import Any

MARK = "$porpoise"
WHOLE = f"{MARK}.whole"
ITEMS = f"{MARK}.items"
# What the gateway counts for each key and value, besides its text.
OVERHEAD = 16
# The largest result that is not an artifact. A task can take 64 of them within the limit on `args`.
INLINE_BYTES = 256 << 10
_MAX_DEPTH = 64
_INTEGERS = range(-(1 << 63), 1 << 64)
_COLLECTIONS: dict[str, Callable[[Any], object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "text": "".join,
}
_STORED = ("json", "bytes", "file", "pickle", "archive", "object")

Node = dict[str, Any]


def node(kind: str, value: object, **fields: object) -> Node:
    return {MARK: kind, "value": value, **fields}


def room_after(value: Any, room: int, depth: int = _MAX_DEPTH) -> int:
    """What is left of `room` bytes after a value. It is negative too if the value is not plain JSON."""
    kind = type(value)
    room -= OVERHEAD
    if kind is str:
        return room - len(encode_basestring_ascii(value)) if len(value) < room and _is_text(value) else -1
    if kind is int:
        return room if value in _INTEGERS else -1
    if kind is float:
        return room if isfinite(value) else -1
    if kind is list and depth:
        for element in value:
            if (room := room_after(element, room, depth - 1)) < 0:
                break
        return room
    if kind is dict and depth:
        for key, element in value.items():
            if type(key) is not str or key.startswith(MARK):
                return -1
            if (room := room_after(element, room_after(key, room), depth - 1)) < 0:
                break
        return room
    return room if value is None or kind is bool else -1


def _is_text(text: str) -> bool:
    """False for half of a surrogate pair, as in a file name that is not UTF-8."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return False
    return True


def encode(value: Any, depth: int, other: Callable[[Any], object]) -> Any:
    """A tree of at most `depth` levels. `other` is asked about all that has no form in it."""
    kind = type(value)
    if kind is str:
        return value if _is_text(value) else other(value)
    if value is None or kind is bool or (kind is int and value in _INTEGERS):
        return value
    if kind is float and isfinite(value):
        return value
    if depth < 3:
        return other(value)
    if kind is list:
        return [encode(element, depth - 1, other) for element in value]
    if kind is dict:
        if all(type(key) is str and _is_text(key) and not key.startswith(MARK) for key in value):
            return {key: encode(element, depth - 1, other) for key, element in value.items()}
        return node("dict", [[encode(part, depth - 3, other) for part in pair] for pair in value.items()])
    if kind in (tuple, set, frozenset):
        elements = [encode(element, depth - 2, other) for element in value]
        return node(kind.__name__, elements if kind is tuple else sorted(elements, key=repr))
    from porpoise import _scalars

    scalar = _scalars.write(value)
    return node(*scalar) if scalar else other(value)


class _NeedsFile(Exception):
    pass


def _refuse(_: object) -> object:
    raise _NeedsFile


def pack(value: object, room: int, overhead: int = OVERHEAD) -> Any:
    """Its tree if it has one that fits in `room`, and otherwise a reference to a new artifact."""
    try:
        tree = encode(value, _MAX_DEPTH, _refuse)
    except _NeedsFile:
        pass
    else:
        text = json.dumps(tree, separators=(",", ":"))
        if len(text) + overhead * sum(map(text.count, ",:[{")) <= room:
            return tree
        from porpoise import _artifacts

        return {MARK: "json", "$artifact": _artifacts.save_bytes(text.encode())}
    from porpoise import _artifacts

    kind, reference = _artifacts.save(value)
    return {MARK: kind, **reference}


def load_in_task(stored: Node) -> object:
    """The value of a node that refers to one of the attempt's files, or that holds a pickle."""
    from base64 import b64decode
    from io import BytesIO

    from porpoise import _artifacts

    if stored[MARK] == "object":
        apart = decode(stored["value"])
        return _artifacts.Unpickler(BytesIO(b64decode(stored["pickle"])), apart.__getitem__).load()
    folder = _artifacts.own_folder()
    source = folder / "values" / stored["$artifact"]
    if stored[MARK] == "json":
        return decode(json.loads(source.read_bytes()))
    return _artifacts.load(stored[MARK], stored, source, folder)


def decode(tree: Any, load: Callable[[Node], object] = load_in_task) -> Any:
    if type(tree) is list:
        return [decode(it, load) if type(it) in (list, dict) else it for it in tree]
    if type(tree) is not dict:
        return tree
    if MARK not in tree:
        return {key: decode(it, load) if type(it) in (list, dict) else it for key, it in tree.items()}
    kind = tree[MARK]
    value: Any = tree.get("value")
    if kind == "data":
        return value
    if kind == "element":
        if type(value) is dict and value.get(MARK) == "page":
            return decode(value["value"], load)[tree["index"] - value["start"]]
        return decode(value, load)
    if kind == "results":
        # An item that failed or was skipped has no result.
        return [decode(outputs.get("result"), load) for outputs in value]
    if kind == "pick":
        return decode(value[tree["index"]], load)
    if kind == "nth":
        return list(decode(value, load))[tree["index"]]
    if kind == "lookup":
        whole, path = decode(value, load), decode(tree["path"], load)
        try:
            return follow(whole, path)
        except (LookupError, AttributeError, TypeError) as error:
            raise LookupError(
                f"it is given `result{spelt(path)}` of a task, which has no such part: {error!r}"
            ) from None
    if kind == "parts":
        if WHOLE in tree:
            return decode(tree[WHOLE], load)
        return [element for page in tree[ITEMS]["pages"] for element in decode(page["value"], load)]
    if kind in _STORED:
        return load(tree)
    if (value := decode(value, load)) is None:
        return None
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](value)
    from porpoise import _scalars

    return _scalars.READERS[kind](value)


def spelt(path: Iterable[Any]) -> str:
    return "".join(f".{step[0]}" if isinstance(step, list) else f"[{step!a}]" for step in path)


def follow(value: Any, path: Iterable[Any]) -> Any:
    """The part at the end of a path of keys, indexes and `[attribute]`s."""
    for step in path:
        if not isinstance(step, list):
            value = value[step]
        else:
            value = value[step[0]] if isinstance(value, Mapping) else getattr(value, step[0])
    return value
