"""Calls an operator as Airflow's own runner would, with its hooks, its deferrals and its choice of branch."""

from __future__ import annotations

import asyncio
import inspect
import os
import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .versions import IS_2, error, find
from .xcoms import RETURN_KEY


class Skips:
    """The tasks that an operator asks to be skipped. It takes the place of the operator's own two methods for that."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.names: set[str] = set()
        if hasattr(task, "skip_all_except"):
            vars(task).update(skip=self.skip, skip_all_except=self.skip_all_except)

    def skip(self, *args: Any, **kwargs: Any) -> None:
        self.names.update(it.task_id for it in (kwargs["tasks"] if "tasks" in kwargs else args[2 if IS_2 else 1]))

    def skip_all_except(self, ti: Any, branch_task_ids: str | Iterable[str] | None) -> None:
        chosen = {branch_task_ids} if isinstance(branch_task_ids, str) else set(branch_task_ids or ())
        tasks = self.task.dag.task_dict
        if not chosen <= tasks.keys():
            raise error("AirflowException")(f"the branch names what is no task: {chosen - tasks.keys()}")
        followed = chosen.union(*(tasks[it].get_flat_relative_ids(upstream=False) for it in chosen))
        self.names.update(self.task.downstream_task_ids - followed)


def drained(result: Any) -> Any:
    """A function may yield the metadata of assets before it returns."""
    while inspect.isgenerator(result):
        try:
            next(result)
        except StopIteration as end:
            return end.value
    return result


async def first_event(deferral: Any) -> dict[str, Any]:
    """The arguments with which a deferred task goes on."""
    limit = deferral.timeout.total_seconds() if hasattr(deferral.timeout, "total_seconds") else deferral.timeout
    try:
        event = await asyncio.wait_for(deferral.trigger.run().__anext__(), limit)
    except asyncio.TimeoutError:
        return {"next_method": "__fail__", "next_kwargs": {"error": "Trigger timeout"}}
    finally:
        await deferral.trigger.cleanup()
    # Some events end the task by themselves.
    state = getattr(event, "task_instance_state", None)
    if state in ("failed", "skipped"):
        raise error("AirflowFailException" if state == "failed" else "AirflowSkipException")("its trigger says so")
    method = "" if state else deferral.method_name
    return {"next_method": method, "next_kwargs": {**(deferral.kwargs or {}), "event": event.payload}}


def to_its_end(task: Any, context: Any) -> Any:
    """A deferred task waits for its trigger here."""
    step: dict[str, Any] = {}
    while step.get("next_method") != "":
        try:
            return drained(task.resume_execution(context=context, **step) if step else task.execute(context=context))
        except error("TaskDeferred") as deferral:
            step = asyncio.run(first_event(deferral))
        except SystemExit as end:
            if end.code:
                raise
            break
    return None


@contextmanager
def time_limit(task: Any) -> Iterator[None]:
    """Its `execution_timeout` is an exception, as in Airflow, so that its callbacks are called. Porpoise's own comes later."""

    def expire(*_: object) -> None:
        task.on_kill()
        raise error("AirflowTaskTimeout")(f"it has taken more than its execution_timeout of {task.execution_timeout}")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, task.execution_timeout.total_seconds() if task.execution_timeout else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def hook(task: Any, name: str, *args: Any) -> None:
    """Airflow 2's method calls the function that the task was given, and Airflow 3's does not."""
    given = getattr(task, f"_{name}_hook", None)
    if given and not IS_2:
        drained(given(*args))
    getattr(task, name)(*args)


def execute(task: Any, context: Any) -> Any:
    """Gives what the task returns, if that is pushed."""
    guard = find("ExecutorSafeguard", "sdk.bases.operator", "models.baseoperator")
    if guard:
        guard.test_mode = True
    variables = find("context_to_airflow_vars", "sdk.execution_time.context", "utils.operator_helpers")
    os.environ.update(variables(context, in_env_var_format=True))
    with find("set_current_context", "sdk.execution_time.context", "models.taskinstance")(context):
        hook(task, "pre_execute", context)
        result = to_its_end(task, context)
        hook(task, "post_execute", context, result)
    if result is None or not task.do_xcom_push:
        return None
    if getattr(task, "multiple_outputs", False):
        if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
            raise TypeError("a task with `multiple_outputs` returns a dictionary whose keys are strings")
        for key, value in result.items():
            context["ti"].xcom_push(key, value)
    context["ti"].xcom_push(RETURN_KEY, result)
    return result
