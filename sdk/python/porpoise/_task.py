"""The `task` decorator, and the entry through which a worker calls a task."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import update_wrapper
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast, overload

from porpoise._context import Site, TraceError, direct, is_ours, tracing
from porpoise._values import INLINE_BYTES, decode, pack, room_after

R = TypeVar("R")

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec, Unpack

    from porpoise._keys import FunctionKeys

    P = ParamSpec("P")
    Q = ParamSpec("Q")
    T = TypeVar("T")

    class _Decorator(Protocol):
        @overload
        def __call__(self, function: Callable[P, Coroutine[Any, Any, Any]], /) -> Task[P, Any]: ...
        @overload
        def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...

else:
    # Python 3.9 has no ParamSpec, and only type checkers need one.
    P = TypeVar("P")


class Task(Generic[P, R]):
    """A function that workflows can call. Outside a workflow, calling it just calls the function."""

    __name__: str

    def __init__(self, function: Callable[P, R], keys: dict[str, tuple[object, Site]]) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self._keys = keys
        # The task that its module holds, of which `options` makes copies.
        self._original: Task[P, R] = self

    if not TYPE_CHECKING:

        def __class_getitem__(cls, _):
            return cls

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """In a workflow, adds the task and gives a future, which type checkers take for the result."""
        if graph := tracing.get():
            return cast(R, graph.call(self, args, kwargs))
        if not direct.get():
            return self.function(*args, **kwargs)
        token = direct.set(False)
        try:
            result = self.function(*args, **kwargs)
            if isinstance(result, CoroutineType):
                import asyncio

                return cast(R, asyncio.run(result))
            return result
        finally:
            direct.reset(token)

    def map(self: Callable[Concatenate[T, Q], R], items: Iterable[T], /, *args: Q.args, **kwargs: Q.kwargs) -> list[R]:
        """Calls it once for each item, and gives the results in order. The other arguments are fixed.

        The item is the first argument that no keyword names.
        """
        # It is declared as a callable, from which alone mypy infers the type of an item.
        return cast("list[R]", cast("Task[..., R]", self)._map(items, args, kwargs))

    def _map(self, items: Iterable[object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if graph := tracing.get():
            return graph.map(self, items, args, kwargs)
        from inspect import iscoroutinefunction

        placed = (self._with_item(item, args, kwargs) for item in items)
        calls = (cast(Any, self)(*args, **kwargs) for args, kwargs in placed)
        return _each(calls) if iscoroutinefunction(self.function) and not direct.get() else list(calls)

    def options(self, **keys: Unpack[FunctionKeys]) -> Task[P, R]:
        """The same task with other keys, or another `name`, for the calls that are made through it."""
        copy = type(self)(self.function, {**self._keys, **located(keys)})
        copy._original = self._original
        return copy

    def run(self, /, _porpoise: Any = None, **arguments: Any) -> Any:
        """What a worker calls: it takes and gives values in the form in which they travel."""
        function: Callable[..., Any] = self.function
        try:
            for name, tree in arguments.items():
                arguments[name] = decode(tree)
            traced = decode(_porpoise) if _porpoise else {}
            result = function(*traced.get("args", ()), **arguments)
            return _finish(result, traced) if type(result) is CoroutineType else _output(result, traced)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _with_item(
        self, item: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        from inspect import signature

        for place, parameter in enumerate(signature(self.function).parameters.values()):
            if parameter.name not in kwargs:
                if place > 0 or parameter.kind is parameter.KEYWORD_ONLY:
                    return args, {**kwargs, parameter.name: item}
                break
        return (item, *args), kwargs

    def __reduce__(self) -> str:
        # As a function is pickled, for `multiprocessing`.
        return self.function.__qualname__

    def __repr__(self) -> str:
        return f"<task {getattr(self, '__name__', self.function)}>"


def _output(result: object, traced: dict[str, Any]) -> Any:
    if "uses" in traced or "width" in traced:
        from porpoise._results import publish

        return publish(result, traced.get("uses", ()), traced.get("width", 1))
    return result if room_after(result, INLINE_BYTES) >= 0 else pack(result, INLINE_BYTES)


async def _finish(pending: Awaitable[object], traced: dict[str, Any]) -> Any:
    try:
        return _output(await pending, traced)
    except BaseException as error:
        hide_our_frames(error)
        raise


async def _each(calls: Iterable[Awaitable[object]]) -> list[object]:
    return [await call for call in calls]


def hide_our_frames(error: BaseException) -> None:
    """From Python 3.11 on, the bare `raise` that follows does not put the catching frame back."""
    kept, entry = [], error.__traceback__
    while entry:
        if not is_ours(entry.tb_frame):
            kept.append(entry)
        entry = entry.tb_next
    error.__traceback__ = None
    for entry in reversed(kept):
        entry.tb_next, error.__traceback__ = error.__traceback__, entry


def located(keys: Any) -> dict[str, tuple[object, Site]]:
    """Each key with the place where the author gave it."""
    site = Site.here()
    return {key: (value, site) for key, value in keys.items()}


@overload
def task(function: Callable[P, Coroutine[Any, Any, Any]], /, **keys: Unpack[FunctionKeys]) -> Task[P, Any]: ...
@overload
def task(function: Callable[P, R], /, **keys: Unpack[FunctionKeys]) -> Task[P, R]: ...
@overload
def task(**keys: Unpack[FunctionKeys]) -> _Decorator: ...
def task(function: Any = None, /, **keys: Any) -> Any:
    """Makes a function a task: `@task`, or with any task keys, `@task(retry=3)`."""
    given = located(keys)
    if function is None:
        return lambda function: Task(function, given)
    if not callable(function):
        raise TraceError("`task` takes a function", 'give keys by name, as in `@task(name="load")`')
    return Task(function, given)
