"""Branches, and the values that a run has besides its params and results."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from itertools import groupby
from typing import Any, TypeVar, cast, overload

from porpoise._context import TraceError, tracing
from porpoise._future import Future, current
from porpoise._steps import lookup
from porpoise._terms import Data, Literal, Term, Text, term_of

A = TypeVar("A")
B = TypeVar("B")


@overload
def branch(condition: object, then: Callable[[], A]) -> A | None: ...
@overload
def branch(condition: object, then: Callable[[], A], otherwise: Callable[[], B]) -> A | B: ...
def branch(condition: object, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None) -> object:
    """Runs the tasks that `then` calls if the condition holds, and else those that `otherwise` calls.

    It gives what the function that was chosen returns.
    """
    if any(isinstance(arm, Future) or not callable(arm) for arm in (then, otherwise)):
        raise TraceError(
            "`branch` takes functions, so that it can tell which tasks are in which branch",
            "write `branch(count > 0, lambda: load(rows), lambda: skip())`",
        )
    if isinstance(condition, Future):
        return current("`branch` on a future").branch(condition, then, otherwise)
    return then() if condition else otherwise()


def concat(*parts: object) -> str:
    """The parts as one text. It stands in for an f-string, which cannot hold a future."""
    if not any(isinstance(part, Future) for part in parts):
        return "".join(map(str, parts))
    # The empty text makes the result a text, whatever the futures hold.
    terms: list[Term] = []
    every: list[Any] = ["", *parts]
    for is_future, group in groupby(every, lambda part: isinstance(part, Future)):
        alike = list(group)
        terms += [it._term for it in alike] if is_future else [Literal("".join(map(str, alike)))]
    return cast(str, Future(Text(terms)))


def secret(name: str) -> str:
    """The value of a secret, which is read as each attempt starts."""
    return cast(str, Future(Data(f"the secret `{name}`", "secrets" + lookup(name))))


def expr(source: str) -> Any:
    """The value of an expression of the workflow format, such as `run.time | shift(days=-1) | date`."""
    return Future(Data(f"`{source}`", f"({source})"))


def _value(source: str, kind: str | None = None) -> Any:
    return Future(Data(f"`{source}`", source, kind=kind))


class _Run:
    """What is known of the run. A function gets `time` as a datetime, and all else gets it as text."""

    id: str = _value("run.id")
    time: datetime = _value("run.time", "datetime")
    url: str = _value("run.url")
    trigger: str = _value("run.trigger")
    workflow: str = _value("run.workflow")
    reason: str = _value("run.reason")
    assets: dict[str, Any] = _value("run.assets")


class _State:
    """What the workflow keeps between runs. Outside a trace nothing is kept."""

    def get(self, name: str, default: Any = None) -> Any:
        """The value that had been saved when the run began, or else `default`."""
        graph = tracing.get()
        if not graph:
            return default
        source = f"(state{lookup(name)} | default({term_of(default).expression(graph.reader())}))"
        return Future(Data(f"the state's `{name}`", source))

    def save(self, **values: object) -> None:
        """Keeps these for the next run, if this one succeeds."""
        if graph := tracing.get():
            graph.save(values)


run, state = _Run(), _State()
# In a task with `for_each`, the element and its place.
item: Any = _value("item")
index: int = _value("index")
