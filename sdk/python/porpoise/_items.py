"""What a `.map` runs over, as `for_each` and as what each item is given."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from porpoise._context import TraceError
from porpoise._future import Future
from porpoise._nested import Element
from porpoise._results import GATHERED_BYTES
from porpoise._steps import Step, lookup
from porpoise._terms import Data, Literal, Reader, Results, Term, term_of
from porpoise._values import INLINE_BYTES, node

# The format's limits, which are met here with advice that suits Python.
_MAX_ITEMS = 100_000
_MAX_ITEM_BYTES = 64 << 10
_MAX_ITEMS_BYTES = 2 << 20
_MAX_COPIED_BYTES = 1 << 30
# Taken for a map whose items could learn their number only by computing the whole list again.
UNKNOWN_WIDTH = 10_000


class Written(Literal):
    """The argument of a map's item, which has been written already."""

    def argument(self, reader: Reader) -> Any:
        return self.value


def for_function(items: object, reader: Reader) -> tuple[object, object, object]:
    """The `for_each` of a map, the argument that an item gets, and how the item learns their number."""
    if isinstance(items, Future):
        term = items._term
    elif isinstance(items, (str, bytes, Mapping)) or not isinstance(items, Iterable):
        raise TraceError(f"`.map` takes a list, and this is a {type(items).__name__}", "put the items in a list")
    elif isinstance(items, range) and len(items) <= _MAX_ITEMS:
        return f"range({items.start}, {items.stop}, {items.step})", reader.hole("item"), len(items)
    else:
        elements = [element for element, _ in zip(items, range(_MAX_ITEMS + 1))]
        if len(elements) > _MAX_ITEMS:
            raise TraceError(f"a map is limited to {_MAX_ITEMS} items", "give each item more work")
        trees = [reader.argument(element) for element in elements]
        holes: list[object] = []
        sizes = [len(json.dumps(tree, default=holes.append)) for tree in trees]
        if not holes and max(sizes, default=0) <= _MAX_ITEM_BYTES and sum(sizes) + len(sizes) <= _MAX_ITEMS_BYTES:
            return trees, reader.hole("item"), len(trees)
        # Every item is given the whole list.
        if sum(sizes) * len(sizes) > _MAX_COPIED_BYTES:
            raise TraceError(
                "this list is too large to be part of the workflow", "return it from a task, and map over that"
            )
        return f"range({len(trees)})", node("pick", trees, index=reader.hole("index")), len(trees)
    if isinstance(term, Data):
        is_computed = re.search(r"[|(]", term.source)
        width = UNKNOWN_WIDTH if is_computed else reader.hole(term.length(reader))
        return term.expression(reader), node("data", reader.hole("item")), width
    # By index, since an element may be larger than an item can be.
    length = term.length(reader)
    return f"range({length})", term.element(reader, "index"), reader.hole(length)


def for_group(items: object, step: Step, source: object) -> Term:
    """The item of a group whose `for_each` is the `source` that `for_function` has given for `items`."""
    own, term = "groups" + lookup(step.name), term_of(items)
    if isinstance(term, Results):
        return term.one(f"{own}.index")
    if isinstance(term, Data) or isinstance(items, range) or (isinstance(source, list) and source == items):
        return Data(f"the item of `{step.name}`", f"{own}.item")
    return Element(term, f"{own}.index")


def share_room(step: Step, width: object) -> None:
    """Tells a function that its result is one of `width`, if they might be too large together."""
    if "function" in step.entries and (not isinstance(width, int) or width * INLINE_BYTES > GATHERED_BYTES):
        step.traced.setdefault("width", width)
