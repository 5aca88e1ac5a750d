"""Where Airflow 2 and 3 keep the same things."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import Any

import airflow

IS_2 = airflow.__version__.startswith("2.")


def find(name: str, *modules: str) -> Any:
    """From the first of these modules of Airflow's that has it, or None."""
    for module in modules:
        try:
            return getattr(import_module(f"airflow.{module}"), name)
        except (ImportError, AttributeError):
            continue
    return None


def error(name: str) -> Any:
    """An exception's class, or one that nothing raises."""
    return find(name, "sdk.exceptions", "exceptions") or type(name, (BaseException,), {})


def load(path: str, **options: Any) -> Any:
    """The DAGs of a file or a folder."""
    bag = find("DagBag", "dag_processing.dagbag", "models.dagbag")
    if "include_examples" in inspect.signature(bag).parameters:
        options["include_examples"] = False
    if IS_2 and find("expand_alias_to_datasets", "datasets"):
        # It would ask the database what an alias stands for.
        vars(import_module("airflow.datasets")).update(expand_alias_to_datasets=lambda *_, **__: [])
    return bag(dag_folder=path, **options)


def timetable(dag: Any) -> Any:
    """The one that the scheduler would ask."""
    convert = find("coerce_to_core_timetable", "serialization.encoders")
    return convert(dag.timetable) if convert else dag.timetable


def is_mapped(task: Any) -> bool:
    return hasattr(task, "operator_class") and hasattr(task, "partial_kwargs")


def expand_input(task: Any) -> Any:
    """What a task, or the group that it is in, is expanded over. None if it runs once."""
    if is_mapped(task):
        return task._get_specified_expand_input()
    group = task.get_closest_mapped_task_group()
    return None if group is None else group._expand_input


def callbacks(owner: Any, event: str) -> list[Any]:
    given = getattr(owner, f"on_{event}_callback", None)
    return list(given) if isinstance(given, (list, tuple)) else [given] if given else []
