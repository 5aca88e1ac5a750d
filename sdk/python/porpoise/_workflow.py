"""The `workflow` decorator."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from porpoise._context import Site, TraceError, direct, loading, tracing
from porpoise._task import Task, hide_our_frames, located
from porpoise._values import decode

if TYPE_CHECKING:
    from typing_extensions import ParamSpec, Unpack

    from porpoise._captures import Captures
    from porpoise._keys import WorkflowKeys

    P = ParamSpec("P")
else:
    P = TypeVar("P")

# The workflows that each module has made as it was imported, in order.
defined: dict[str, list[Workflow[...]]] = {}


class Workflow(Generic[P]):
    """A function whose calls of tasks make a workflow, and whose arguments are its params."""

    def __init__(self, function: Callable[P, object], keys: dict[str, tuple[object, Site]], site: Site) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.name = str(keys["name"][0]) if "name" in keys else function.__name__
        self._keys, self._site = keys, site
        self._tasks: dict[str, Task[..., Any]] = {}
        self._captures: Captures | None = None
        if loading.get():
            from porpoise import _captures

            self._captures = _captures.Captures(function, with_globals=True)
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        self._module: str = frame.f_globals.get("__name__", "")
        defined.setdefault(self._module, []).append(self)

    if not TYPE_CHECKING:

        def __class_getitem__(cls, _):
            return cls

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """In another workflow, starts a child run. Anywhere else, runs its tasks here, one by one."""
        if graph := tracing.get():
            return graph.start(self, args, kwargs)
        if loading.get():
            raise TraceError(
                "calling a workflow at the top level would run all its tasks whenever the file is imported",
                'the decorator is enough: remove the call, or put it under `if __name__ == "__main__":`',
            )
        token = direct.set(True)
        try:
            return self.function(*args, **kwargs)
        finally:
            direct.reset(token)

    def run_task(self, /, _porpoise: Any, **arguments: Any) -> Any:
        """What a worker calls for a task that no import gives, such as one defined in this function's body."""
        if not self._tasks:
            from porpoise._trace import trace

            self._tasks = trace(self)[0].tasks
        if (name := decode(_porpoise["task"])) not in self._tasks:
            raise LookupError(f"on this worker, `{self.name}` calls no task `{name}`: define it at the top level")
        try:
            return self._tasks[name].run(_porpoise, **arguments)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def __repr__(self) -> str:
        return f"<workflow {self.name}>"


@overload
def workflow(function: Callable[P, object], /, **keys: Unpack[WorkflowKeys]) -> Workflow[P]: ...
@overload
def workflow(**keys: Unpack[WorkflowKeys]) -> Callable[[Callable[P, object]], Workflow[P]]: ...
def workflow(function: Any = None, /, **keys: Any) -> Any:
    """Makes a function a workflow: `@workflow`, or with any workflow keys, `@workflow(schedule="0 2 * * *")`."""
    given, site = located(keys), Site.here()
    if function is None:
        return lambda function: Workflow(function, given, site)
    if not callable(function):
        raise TraceError("`workflow` takes a function", 'give keys by name, as in `@workflow(name="sales")`')
    return Workflow(function, given, site)
