"""Runs a workflow's function, and gives the keys of the workflow file that it stands for."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from porpoise._context import Site, TraceError, tracing
from porpoise._graph import Graph
from porpoise._params import declare
from porpoise._steps import Entry, Step, innermost
from porpoise._workflow import Workflow, defined

_MAX_DESCRIPTION = 1000
_TRACED = {"tasks": "call tasks", "outputs": "return a dict", "state": "call `state.save`"}


def trace(workflow: Workflow[...]) -> tuple[Graph, dict[str, Entry]]:
    function, site, graph = workflow.function, workflow._site, Graph(workflow)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        help = "write it with a plain `def`, and call async tasks without `await`"
        raise TraceError("a workflow's function cannot be async or a generator", help, site)
    _refuse_loop_variable(workflow)
    params, futures = declare(workflow, graph.reader())
    entries = {"name": Entry(workflow.name, site, "name")}
    if summary := (inspect.getdoc(function) or "").partition("\n\n")[0]:
        entries["description"] = Entry(summary[:_MAX_DESCRIPTION], site)
    token = tracing.set(graph)
    try:
        returned = function(*futures.args, **futures.kwargs)
        if not graph.steps:
            raise TraceError(f"the workflow `{workflow.name}` calls no task", "call a function that has `@task`", site)
        if isinstance(returned, dict):
            outputs = {name: graph.final(value) for name, value in returned.items()}
            entries["outputs"] = Entry(outputs, site)
        if graph.state:
            entries["state"] = Entry(graph.state, site)
        for key, (value, given) in workflow._keys.items():
            try:
                entries[key] = Entry(_setting(key, value, given, graph, params), given, key)
            except TraceError as error:
                error.site, error.key = error.site or given, error.key or key
                raise
    finally:
        tracing.reset(token)
    for step, captures in graph.captures:
        if variable := captures.changed():
            message = f"the task `{step.name}` uses `{variable}`, which changes after this call"
            raise TraceError(message, f"give the task a parameter, and pass `{variable}` to it", step.site)
    if params:
        entries["params"] = Entry(params, site)
    entries["tasks"] = Entry(_tasks(graph), site)
    return graph, entries


def _tasks(graph: Graph) -> dict[str, Entry]:
    """Each in its group. What a task needs from outside a group becomes a need of that group."""
    groups = {name: innermost(step.scope)[0] for name, step in graph.steps.items()}
    top: dict[str, Entry] = {}
    # A group comes before its tasks.
    for step in reversed(graph.steps.values()):
        if exports := graph.exports.get(step):
            step.needs.update((it, None) for it in exports.reader.needs if groups[it] is not step)
        if group := groups[step.name]:
            outer = [need for need in step.needs if groups.get(need, group) is not group]
            group.needs.update((need, step.needs.pop(need)) for need in outer)
    for name, step in graph.steps.items():
        group = groups[name]
        (group.entries["tasks"].value if group else top)[name] = _task(step, step.needs)
    return top


def _refuse_loop_variable(workflow: Workflow[...]) -> None:
    variable, site = workflow._captures and workflow._captures.changed(), workflow._site
    alike = (it for it in defined[workflow._module] if it._site.code is site.code and it._site.line == site.line)
    if variable and len(list(alike)) > 1:
        raise TraceError(
            f"the workflows that this loop defines are traced after it, so all would see the last `{variable}`",
            f"define the workflow in a function that takes `{variable}`, and call that in the loop",
            site,
        )


def _setting(key: str, value: Any, site: Site, graph: Graph, params: dict[str, Entry]) -> object:
    if key in _TRACED:
        raise TraceError(f"`{key}` cannot be given", f"{_TRACED[key]} in the workflow's function")
    if key == "handlers" and isinstance(value, Mapping):
        return {event: _handler(handler, site, graph) for event, handler in value.items()}
    setting = graph.reader().setting(value)
    if key == "params" and isinstance(setting, dict):
        for name, more in setting.items():
            keys = dict(params[name].value) if name in params else {}
            keys.update(more if isinstance(more, dict) else {"default": more})
            if "default" in keys:
                keys.pop("required", None)
            params[name] = Entry(keys, site, key)
    if key == "defaults" and isinstance(setting, dict) and "if_" in setting:
        setting["if"] = setting.pop("if_")
    return setting


def _handler(handler: object, site: Site, graph: Graph) -> Entry:
    if not callable(handler):
        return Entry(graph.reader().setting(handler), site, "handlers")
    count = len(graph.steps)
    handler()
    if len(graph.steps) != count + 1:
        raise TraceError("a handler must call exactly one task", "write it as in `lambda: notify(run.reason)`")
    _, step = graph.steps.popitem()
    return _task(step, {})


def _task(step: Step, needs: Mapping[str, None]) -> Entry:
    entries = {"needs": Entry(list(needs), step.site, "needs")} if needs else {}
    entries.update(step.entries)
    if traced := {**step.traced, **({"uses": list(step.uses.values())} if step.uses else {})}:
        entries["function"].value["args"].value["_porpoise"] = Entry(traced, step.site)
    return Entry(entries, step.site, "name")
