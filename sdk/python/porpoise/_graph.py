"""Collects the tasks that a workflow's function calls."""

from __future__ import annotations

import inspect
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from porpoise._captures import Captures
from porpoise._context import Site, TraceError
from porpoise._future import Future
from porpoise._items import UNKNOWN_WIDTH, Written, for_function, for_group, share_room
from porpoise._nested import Exported, Exports, Gathered
from porpoise._steps import Arm, Entry, Step, innermost
from porpoise._task import Task
from porpoise._terms import Choice, Condition, Data, Reader, Result, Results, Term, term_of
from porpoise._workflow import Workflow

# The format's limits, which are met here with advice that suits Python.
_MAX_TASKS = 200_000
_MAX_READS = 64
_SKIPPING = ("if_", "if", "enabled", "when", "skip_code")

Keys = Mapping[str, tuple[Any, Site]]


class Graph:
    """While one is in `tracing`, calls of tasks come here. Each becomes a `Step` at once, and gives a `Future`."""

    def __init__(self, workflow: Workflow[...]) -> None:
        self.workflow = workflow
        self.steps: dict[str, Step] = {}
        # The functions, by the names of their steps. Those of handlers are here too.
        self.tasks: dict[str, Task[..., Any]] = {}
        self.children: list[Workflow[...]] = []
        # What each function found around it at a call.
        self.captures: list[tuple[Step, Captures]] = []
        self._scope: tuple[Arm, ...] = ()
        self._repeats: dict[str, int] = {}
        self.exports: dict[Step, Exports] = {}
        # What the run is to save as the workflow's state.
        self.state: dict[str, Entry] = {}
        self._anchors: dict[Step | None, Step] = {}

    def reader(self) -> Reader:
        scope = self._scope
        return Reader(scope, lambda: self._anchor_step(scope))

    def call(self, task: Task[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> Future:
        step = self._function(task, args, kwargs, self.reader())
        if "for_each" in task._keys:
            step.traced["width"] = UNKNOWN_WIDTH
            return Future(Results(step))
        return Future(Result(step, f"{step.source}.outputs"))

    def map(self, task: Task[..., Any], items: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Future:
        if "for_each" in task._keys:
            raise TraceError("a task with `for_each` cannot be mapped as well", "use one of the two")
        reader = self.reader()
        source, element, width = for_function(items, reader)
        args, kwargs = task._with_item(Future(Written(element)), args, kwargs)
        step = self._function(task, args, kwargs, reader, source)
        share_room(step, width)
        return Future(Results(step))

    def group(self, group: Task[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> Future:
        step = self._add(_name_of(group), "tasks", {}, group._keys, self.reader())
        exports = self._fill(step, group, args, kwargs)
        is_map = "for_each" in group._keys
        return Future(Gathered(step, exports) if is_map else Exported(exports, f"{step.source}.outputs"))

    def map_group(
        self, group: Task[..., Any], items: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Future:
        if "for_each" in group._keys:
            raise TraceError("a group with `for_each` cannot be mapped as well", "use one of the two")
        reader = self.reader()
        items = list(items) if isinstance(items, (Iterator, tuple, set, frozenset)) else items
        source, _, width = for_function(items, reader)
        step = self._add(_name_of(group), "tasks", {}, group._keys, reader, source)
        args, kwargs = group._with_item(Future(for_group(items, step, source)), args, kwargs)
        exports = self._fill(step, group, args, kwargs)
        for read in (self.steps[name] for name in exports.reader.reads):
            if any(arm.group is step for arm in read.scope):
                share_room(read, width)
        return Future(Gathered(step, exports))

    def save(self, values: Mapping[str, object]) -> None:
        if self._scope:
            help = "return the value from there, and save it in the workflow's own function"
            raise TraceError("the state cannot be saved in a branch or a group", help)
        site = Site.here()
        self.state.update({key: Entry(self.final(it), site, key) for key, it in values.items()})

    def final(self, value: object) -> Any:
        """A value of the workflow's outputs or state."""
        reader = self.reader()
        reader.is_final = True
        return reader.setting(value, literal=True)

    def start(self, workflow: Workflow[...], args: tuple[object, ...], kwargs: dict[str, object]) -> Future:
        params = _bind(workflow.name, _signature(workflow.function), args, kwargs).arguments
        return self.child(workflow, params, {})

    def child(self, workflow: Workflow[...] | str, params: Mapping[str, object], keys: Keys) -> Future:
        if isinstance(workflow, Workflow):
            self.children.append(workflow)
            workflow = workflow.name
        reader = self.reader()
        body = {"name": reader.setting(workflow), "params": reader.setting(params, literal=True)}
        return self._outputs(workflow if isinstance(workflow, str) else "child", "workflow", body, keys, reader)

    def planned(self, definition: object, allow: object, params: Mapping[str, object], keys: Keys) -> Future:
        reader = self.reader()
        body = {"definition": reader.setting(definition), "params": reader.setting(params, literal=True)}
        if allow is not None:
            body["allow"] = reader.setting(allow)
        return self._outputs("planned", "workflow", body, keys, reader)

    def other(self, type: str, body: object, keys: Keys) -> Future:
        reader = self.reader()
        return self._outputs(type, type, reader.setting(body), keys, reader)

    def condition(self, left: object, sign: str, right: object) -> Future:
        return Future(Condition(term_of(left), sign, term_of(right)))

    def branch(self, condition: Future, then: Callable[[], object], otherwise: Callable[[], object]) -> Future:
        reader, outer = self.reader(), self._scope
        test = condition._term.truth(reader)
        arms = Arm(test, reader.needs, reader.reads), Arm(f"not {test}", reader.needs, reader.reads)
        values = []
        for arm, function in zip(arms, (then, otherwise)):
            self._scope = (*outer, arm)
            try:
                values.append(term_of(function()))
            finally:
                self._scope = outer
        return Future(Choice(outer, arms, values))

    def order(self, earlier: object, later: object) -> None:
        reader = self.reader()
        for term in _outcomes(earlier):
            term.wait(reader)
        for term in _outcomes(later):
            for step in term.steps():
                step.needs.update(reader.needs)

    def _fill(self, step: Step, group: Task[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> Exports:
        _bind(step.name, _signature(group.function), args, kwargs)
        outer, count = self._scope, len(self.steps)
        self._scope = (*outer, Arm("true", {}, set(), group=step))
        try:
            returned = term_of(group.function(*args, **kwargs))
            exports = self.exports[step] = Exports(step, returned, self.reader())
        finally:
            self._scope = outer
        if len(self.steps) == count:
            raise TraceError(f"the group `{step.name}` calls no task", "call a function that has `@task`")
        exports.add("result", returned.argument(exports.reader))
        return exports

    def _function(
        self,
        task: Task[..., Any],
        args: tuple[object, ...],
        kwargs: dict[str, object],
        reader: Reader,
        items: object = None,
    ) -> Step:
        name, keys = _name_of(task), task._keys
        captures = Captures(task.function)
        _refuse_captured_futures(name, captures)
        reader.outlives_failure = "when" in keys
        signature = _signature(task.function)
        bound = _bind(name, signature, args, kwargs)
        for parameter in signature.parameters.values():
            if isinstance(parameter.default, Future) and parameter.name not in bound.arguments:
                kwargs = {**kwargs, parameter.name: parameter.default}
        # The format has only keyword arguments.
        by_name = [it.name for it in signature.parameters.values() if it.kind is it.POSITIONAL_OR_KEYWORD]
        if by_name[: len(args)] == list(signature.parameters)[: len(args)] and len(args) <= len(by_name):
            args, kwargs = (), {**dict(zip(by_name, args)), **kwargs}
        site = Site.here()
        arguments = {key: Entry(reader.argument(value), site, key) for key, value in kwargs.items()}
        positional = [reader.argument(value) for value in args]
        address = _address(task)
        body = {"call": Entry(f"{address}.run" if address else f"{self._own_address(name)}.run_task", site)}
        body["args"] = Entry(arguments, site)
        if "fresh" in keys:
            body["fresh"] = Entry(reader.setting(keys["fresh"][0]), keys["fresh"][1], "fresh")
        others = {key: value for key, value in keys.items() if key != "fresh"}
        step = self._add(name, "function", body, others, reader, items)
        if positional:
            step.traced["args"] = positional
        if not address:
            step.traced["task"] = reader.argument(step.name)
        self.tasks[step.name] = task
        if captures.values:
            self.captures.append((step, captures))
        return step

    def _own_address(self, task: str) -> str:
        module = self.workflow._module
        for name, value in vars(sys.modules[module]).items():
            if value is self.workflow and name.isidentifier():
                return f"{module}:{name}"
        raise TraceError(
            f"a worker could find neither the task `{task}` nor its workflow by importing a module",
            "define the task at the top level, or assign the workflow to a variable there",
        )

    def _outputs(self, name: str, type: str, body: Any, keys: Keys, reader: Reader) -> Future:
        if isinstance(body, dict):
            site = Site.here()
            body = {key: Entry(value, site, key) for key, value in body.items()}
        step = self._add(name, type, body, keys, reader)
        field = "results" if "for_each" in keys else "outputs"
        return Future(Data(f"the result of `{step.name}`", f"{step.source}.{field}", step))

    def _add(self, name: str, type: str, body: object, keys: Keys, reader: Reader, items: object = None) -> Step:
        site = Site.here()
        entries = {type: Entry(body, site)}
        if items is not None:
            entries["for_each"] = Entry(items, site)
        arms = innermost(self._scope)[1]
        tests = [arm.test for arm in arms]
        for key, (value, given) in keys.items():
            if key == "needs":
                _names(value, reader)
            elif key == "inputs":
                entries[key] = Entry(_names(value, reader), given, key)
            elif key in ("if_", "if"):
                tests.append(_test(value, reader))
            elif key not in ("name", "limit"):
                entries[key] = Entry(reader.setting(value), given, key)
        if "limit" in keys and "for_each" in entries:
            limit, given = keys["limit"]
            each = {"items": entries["for_each"], "limit": Entry(reader.setting(limit), given, "limit")}
            entries["for_each"] = Entry(each, site)
        if len(reader.reads) > _MAX_READS:
            raise TraceError(
                f"one task can take the results of {_MAX_READS} others, and this takes {len(reader.reads)}",
                "make those with `.map`, whose results count as one",
            )
        if tests:
            given = keys["if_"][1] if "if_" in keys else site
            test = " and ".join(f"({it})" for it in tests) if len(tests) > 1 else tests[0]
            entries = {"if": Entry(test, given, "if_"), **entries}
        step = Step(self._free_name(keys["name"][0] if "name" in keys else name), site, self._scope, entries)
        for arm in arms:
            step.needs.update(arm.needs)
            arm.steps.append(step)
        step.needs.update(reader.needs)
        skipped = [name in self.steps and self.steps[name].may_be_skipped for name in step.needs]
        defaults = self.workflow._keys.get("defaults", ({},))[0]
        may_skip = any(key in keys or (isinstance(defaults, Mapping) and key in defaults) for key in _SKIPPING)
        step.may_be_skipped = may_skip or (bool(skipped) and all(skipped))
        self.steps[step.name] = step
        return step

    def _free_name(self, wanted: object) -> str:
        if not isinstance(wanted, str) or wanted.startswith("x-"):
            raise TraceError(f"{wanted!r} cannot name a task", "give it a literal text that does not start with `x-`")
        if len(self.steps) >= _MAX_TASKS:
            raise TraceError(f"a workflow is limited to {_MAX_TASKS} tasks", "use `.map` in place of a loop")
        name = wanted = unicodedata.normalize("NFC", wanted)
        while name in self.steps or name in self.tasks:
            self._repeats[wanted] = self._repeats.get(wanted, 1) + 1
            name = f"{wanted}_{self._repeats[wanted]}"
        return name

    def _anchor_step(self, scope: tuple[Arm, ...]) -> Step:
        group, arms = innermost(scope)
        if group not in self._anchors:
            site, outside = Site.here(), scope[: len(scope) - len(arms)]
            anchor = self._anchors[group] = Step(self._free_name("branch"), site, outside, {"noop": Entry({}, site)})
            self.steps[anchor.name] = anchor
        return self._anchors[group]


def _name_of(task: Task[..., Any]) -> str:
    return str(getattr(task, "__name__", "task")).strip("<>")


def _outcomes(value: object) -> Iterator[Term]:
    if isinstance(value, (list, tuple)):
        for element in value:
            yield from _outcomes(element)
    elif isinstance(value, Future) and (value._term.steps() or isinstance(value._term, Choice)):
        yield value._term
    elif isinstance(value, Task):
        raise TraceError(f"{value!r} has not been called", "order what its call returns, as in `first() >> second()`")
    elif value is not None:
        raise TraceError("only tasks can be put in order", "give what a call of a task returns, or a list of those")


def _names(given: object, reader: Reader) -> list[str]:
    """The tasks of `needs` or `inputs`, which become needs."""
    names = []
    for value in given if isinstance(given, (list, tuple)) else [given]:
        if isinstance(value, str):
            names.append(value)
            reader.needs[value] = None
            continue
        for term in _outcomes(value):
            names.extend(step.name for step in term.steps())
            term.wait(reader)
    return names


def _test(value: object, reader: Reader) -> str:
    if not isinstance(value, str):
        return term_of(value).truth(reader)
    braced = re.fullmatch(r"\s*\$\{\{(.*)\}\}\s*", value, re.DOTALL)
    return braced[1] if braced else value


@cache
def _signature(function: Callable[..., object]) -> inspect.Signature:
    # A decorator's wrapper may take other arguments than what it wraps.
    return inspect.signature(function, follow_wrapped=False)


def _bind(
    name: str, signature: inspect.Signature, args: tuple[object, ...], kwargs: dict[str, object]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        help = f"it takes ({', '.join(signature.parameters)})"
        raise TraceError(f"wrong arguments for `{name}`: {error}", help) from None


def _address(task: Task[..., Any]) -> str | None:
    """`module:name`, if importing the module gives the task."""
    module, name = task.__module__, getattr(task, "__qualname__", "")
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is task._original else None


def _refuse_captured_futures(name: str, captures: Captures) -> None:
    for variable, captured in captures.values.items():
        if isinstance(captured, Future):
            raise TraceError(
                f"the task `{name}` uses `{variable}` of the function around it, which is a future",
                f"give the task a parameter, and pass `{variable}` to it",
            )
