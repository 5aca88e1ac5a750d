"""What a workflow's function holds in place of a value that only a run will have."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from porpoise._context import TraceError, tracing

if TYPE_CHECKING:
    from porpoise._graph import Graph
    from porpoise._terms import Term

# How a future shows itself. No argument may hold this text, or `str([future])` would go unnoticed.
SHOWN = "<porpoise future: "
IN_TEXT = 'write `concat("Total: ", value)`, or pass it to a task and build the text there'
_IN_A_TASK = "pass it to a task, and do that there"


def current(what: str) -> Graph:
    if graph := tracing.get():
        return graph
    raise TraceError(f"{what} works only while a workflow is traced", "use it in the body of a `@workflow`")


def _refusal(action: str, help: str) -> Callable[..., NoReturn]:
    def refuse(future: Future, *_: object, **__: object) -> NoReturn:
        raise TraceError(f"{future._term.label} has no value until the workflow runs, so it {action}", help)

    return refuse


def _comparison(sign: str) -> Callable[[Future, object], Any]:
    return lambda left, right: current("comparing a future").condition(left, sign, right)


class Future:
    """It has no public attribute, since any may be one of its value's."""

    __slots__ = ("_term",)

    def __init__(self, term: Term) -> None:
        self._term = term

    def __getitem__(self, key: object) -> Future:
        if type(key) not in (str, int):
            raise TraceError(f"{self._term.label} can be indexed only by a literal text or integer", _IN_A_TASK)
        return Future(self._term.at(key))

    def __getattr__(self, name: str) -> Future:
        if name.startswith("_"):
            raise AttributeError(name)
        return Future(self._term.at([name]))

    def __rshift__(self, later: object) -> object:
        current("`>>`").order(self, later)
        return later

    def __rrshift__(self, earlier: object) -> Future:
        current("`>>`").order(earlier, self)
        return self

    def __lshift__(self, earlier: object) -> object:
        current("`<<`").order(earlier, self)
        return earlier

    def __repr__(self) -> str:
        return f"{SHOWN}{self._term.label}>"

    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __and__ = __rand__ = _comparison("and")
    __or__ = __ror__ = _comparison("or")

    __bool__ = _refusal(
        "cannot decide an `if`, `while`, `and`, `or` or `not`",
        "write `branch(count > 0, lambda: load(rows), lambda: skip())`, and join conditions with `&` and `|`",
    )
    __invert__ = _refusal("cannot be inverted", "compare it with `False`, or swap the branches")
    __iter__ = __reversed__ = _refusal(
        "cannot be looped over or unpacked",
        "run a task for each element with `my_task.map(values)`, or take one with `values[0]`",
    )
    __len__ = _refusal("has no `len`", "return the length from a task; `branch(values, ...)` tests for an empty list")
    __contains__ = _refusal("cannot be searched with `in`", _IN_A_TASK)
    __str__ = __format__ = __bytes__ = _refusal("cannot be put in a text", IN_TEXT)
    __call__ = _refusal("cannot be called", _IN_A_TASK)
    __await__ = _refusal("cannot be awaited", "call an async task as any other")
    __hash__ = _refusal("cannot be a key or be in a set", _IN_A_TASK)
    __setitem__ = __delitem__ = _refusal("cannot be changed", _IN_A_TASK)
    __int__ = __float__ = __index__ = __fspath__ = _refusal("cannot be converted", _IN_A_TASK)
    __add__ = __radd__ = _refusal("cannot be added to", f"{_IN_A_TASK}; `concat(a, b)` joins texts")
    __sub__ = __rsub__ = __mul__ = __rmul__ = _refusal("cannot be used in arithmetic", _IN_A_TASK)
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __sub__
    __pow__ = __rpow__ = __neg__ = __abs__ = __round__ = __sub__
