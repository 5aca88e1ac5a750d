"""XComs, as the outputs of tasks, and the expansion of mapped tasks over them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .unavailable import NeedsAirflow
from .versions import IS_2, error, expand_input, find, is_mapped

RETURN_KEY = "return_value"
MISSING = object()


def encode(value: Any) -> Any:
    """As Airflow would store it."""
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes, list, tuple)):
        value = list(value)
    if IS_2:
        return json.loads(json.dumps(value, cls=find("XComEncoder", "utils.json")))
    return json.loads(json.dumps(find("serialize", "sdk.serde", "serialization.serde")(value)))


def decode(stored: Any) -> Any:
    if IS_2:
        return json.loads(json.dumps(stored), cls=find("XComDecoder", "utils.json"))
    return find("deserialize", "sdk.serde", "serialization.serde")(stored)


def of_outputs(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """By key, what one attempt has pushed. `sql` and `http` tasks have outputs of their own."""
    pushed: dict[str, Any] = json.loads(outputs.get("xcoms", "{}"))
    rows = [list(row.values()) for row in outputs["rows"]] if "rows" in outputs else None
    for returned in (outputs.get("result"), rows, outputs.get("body")):
        if returned is not None:
            pushed[RETURN_KEY] = returned
    return pushed


class XComs:
    """Those that a task can see. `given` has its ancestors' outputs, or a list of them for one that is mapped."""

    def __init__(self, task: Any, index: int, given: Mapping[str, Any]) -> None:
        self.task, self.index, self.given = task, index, given
        self.own: dict[str, Any] = {}

    def push(self, key: str, value: Any) -> None:
        self.own[key] = encode(value)

    def get(self, task_id: str, key: str, index: int | None = None) -> Any:
        """MISSING if there is none. Without an index, a mapped task gives a list."""
        if task_id == self.task.task_id and index in (None, self.index):
            return decode(self.own[key]) if key in self.own else MISSING
        other = self.task.dag.task_dict.get(task_id)
        if other is None or other.inherits_from_empty_operator:
            return MISSING
        if key == RETURN_KEY and not getattr(other, "do_xcom_push", True):
            return MISSING
        if task_id not in self.given:
            raise NeedsAirflow(f"an XCom of {task_id!r}, which is not among this task's nearest ancestors,")
        outputs = self.given[task_id]
        if not isinstance(outputs, list):
            outputs, index = [outputs], 0
        pushed = [of_outputs(it) for it in (outputs if index is None else outputs[index : index + 1])]
        values = [decode(it[key]) for it in pushed if key in it]
        return values if index is None else values[0] if values else MISSING

    def pull(self, task_ids: Any, key: str, map_indexes: Any, default: Any) -> Any:
        if task_ids is None:
            # Airflow 3 means the task itself, and Airflow 2 whichever has pushed last. The nearest ancestors are first.
            found = [self.get(it, key) for it in [self.task.task_id, *(self.given if IS_2 else [])]]
            return next((it for it in found if it is not MISSING and it != []), default)
        is_one = isinstance(task_ids, str) and not isinstance(map_indexes, Iterable)
        indexes = map_indexes if isinstance(map_indexes, Iterable) else [map_indexes]
        values: list[Any] = []
        for task_id in [task_ids] if isinstance(task_ids, str) else task_ids:
            for index in indexes:
                value = self.get(task_id, key, index if isinstance(index, int) and index >= 0 else None)
                is_list = isinstance(self.given.get(task_id), list) and not isinstance(index, int)
                if is_one:
                    return default if value is MISSING or (is_list and not value) else value
                values += value if is_list else [value] if value is not MISSING else [] if IS_2 else [default]
        return values

    def resolve(self, argument: Any) -> Any:
        """What a task's `.output`, or a call of a TaskFlow function, stands for."""
        source, group = argument.operator, self.task.get_closest_mapped_task_group()
        is_sibling = group is not None and source.get_closest_mapped_task_group() is group and not is_mapped(source)
        value = self.get(source.task_id, argument.key, self.index if is_sibling else None)
        if value is not MISSING:
            return value
        if argument.key == RETURN_KEY or getattr(source, "multiple_outputs", False):
            return None
        raise error("XComNotFound")(self.task.dag_id, source.task_id, argument.key)


def resolved(value: Any, context: Any) -> Any:
    return value.resolve(context) if hasattr(value, "iter_references") else value


def columns(source: Any, context: Any) -> dict[str, Any]:
    """The lists that `expand` was given. A mapping stands for its pairs."""
    lists = {name: resolved(value, context) for name, value in source.value.items()}
    return {name: list(it.items()) if isinstance(it, dict) else it for name, it in lists.items()}


def count(task: Any, context: Any) -> int:
    """How many times a mapped task runs."""
    source = expand_input(task)
    if isinstance(source.value, dict):
        return math.prod(len(it) for it in columns(source, context).values())
    return len(resolved(source.value, context))


def expansion(source: Any, context: Any, *_: Any, **__: Any) -> tuple[dict[str, Any], set[int]]:
    """The arguments of one of those, and the ids of the ones that are no templates, since a task has made them."""
    index, chosen = context["ti"].map_index, {}
    if not isinstance(source.value, dict):
        chosen = dict(resolved(resolved(source.value, context)[index], context))
        return chosen, {id(it) for it in chosen.values() if not isinstance(it, (list, dict, tuple))}
    for name, column in reversed(columns(source, context).items()):
        index, place = divmod(index, len(column))
        chosen[name] = column[place]
    made = {id(it) for name, it in chosen.items() if hasattr(source.value[name], "iter_references")}
    return {name: chosen[name] for name in source.value}, made


def install() -> None:
    """Has Airflow's own classes ask these, in place of its database."""
    plain = find("PlainXComArg", "sdk.definitions.xcom_arg", "models.xcom_arg")
    plain.resolve = lambda argument, context, *_, **__: context["ti"].xcoms.resolve(argument)
    for name in ("DictOfListsExpandInput", "ListOfDictsExpandInput"):
        find(name, "sdk.definitions._internal.expandinput", "models.expandinput").resolve = expansion
