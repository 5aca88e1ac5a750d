"""The `group` decorator."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from porpoise._context import TraceError, tracing
from porpoise._task import Task, located

R = TypeVar("R")

if TYPE_CHECKING:
    from typing_extensions import ParamSpec, Unpack

    from porpoise._keys import CommonKeys

    P = ParamSpec("P")
else:
    P = TypeVar("P")


class Group(Task[P, R]):
    """A function that calls tasks, which a workflow runs, retries and maps as one."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """In a workflow, adds the group and gives a future of what its function returns."""
        graph = tracing.get()
        return cast(R, graph.group(self, args, kwargs)) if graph else self.function(*args, **kwargs)

    def _map(self, items: Iterable[object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        graph = tracing.get()
        return graph.map_group(self, items, args, kwargs) if graph else super()._map(items, args, kwargs)

    def __repr__(self) -> str:
        return f"<group {getattr(self, '__name__', self.function)}>"


@overload
def group(function: Callable[P, R], /, **keys: Unpack[CommonKeys]) -> Group[P, R]: ...
@overload
def group(**keys: Unpack[CommonKeys]) -> Callable[[Callable[P, R]], Group[P, R]]: ...
def group(function: Any = None, /, **keys: Any) -> Any:
    """Makes a function a group: `@group`, or with task keys, `@group(limit=4)`."""
    given = located(keys)
    if function is None:
        return lambda function: Group(function, given)
    if not callable(function):
        raise TraceError("`group` takes a function", 'give keys by name, as in `@group(name="each")`')
    return Group(function, given)
