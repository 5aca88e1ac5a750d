"""Porpoise workflows as Python functions.

A `workflow` is traced once into the ordinary workflow format: each call of a `task` in it adds a
task, and gives a future in place of the result. Anywhere else a task is a plain function.

From the bottom up:
1. `_context`, `_captures`, `_keys`: the trace that is under way, a function's outer variables, and the keys of the format as types
2. `_scalars`, `_artifacts`, `_values`, `_results`: how values travel between tasks
3. `_task`, `_group`, `_workflow`: the decorators, and what a worker calls
4. `_future`, `_steps`, `_terms`, `_nested`, `_items`, `_graph`, `_params`, `_trace`: tracing
5. `_flow`, `_types`: branches, run values, and the other task types
6. `_places`, `_document`, `_modules`, `_load`: from a file to workflows, for the `porpoise` command
7. `_gateway`, `_client`: the HTTP API
"""

from importlib import import_module
from typing import TYPE_CHECKING

from porpoise._context import TraceError
from porpoise._task import Task, task
from porpoise._workflow import Workflow, workflow

if TYPE_CHECKING:
    from porpoise._client import Client, Run, RunFailed
    from porpoise._flow import branch, concat, expr, index, item, run, secret, state
    from porpoise._gateway import ClientError
    from porpoise._group import Group, group
    from porpoise._types import approval, child, dbt, email, http, load, noop, planned, procedure, shell, sql, step
else:
    # Every new process of a worker imports the package, so it loads only what the workflow names.
    _LAZY = {
        "_client": ["Client", "Run", "RunFailed"],
        "_flow": ["branch", "concat", "expr", "index", "item", "run", "secret", "state"],
        "_gateway": ["ClientError"],
        "_group": ["Group", "group"],
        "_types": [
            *("approval", "child", "dbt", "email", "http", "load"),
            *("noop", "planned", "procedure", "shell", "sql", "step"),
        ],
    }

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"porpoise.{module}"), name)
        raise AttributeError(f"module 'porpoise' has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Client",
    "ClientError",
    "Group",
    "Run",
    "RunFailed",
    "Task",
    "TraceError",
    "Workflow",
    "approval",
    "branch",
    "child",
    "concat",
    "dbt",
    "email",
    "expr",
    "group",
    "http",
    "index",
    "item",
    "load",
    "noop",
    "planned",
    "procedure",
    "run",
    "secret",
    "shell",
    "sql",
    "state",
    "step",
    "task",
    "workflow",
]
