"""Loads a folder of DAGs with Airflow itself, and writes what they are as JSON. It decides nothing.

Usage: describe.py FOLDER RESULT. `src/airflow/described.rs` reads the result.
"""

from __future__ import annotations

import inspect
import json
import os
import sys
import traceback
from datetime import timedelta
from typing import Any

FOLDER = os.path.realpath(sys.argv[1])
ROOT = FOLDER if os.path.isdir(FOLDER) else os.path.dirname(FOLDER)
os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = ROOT
sys.path.append(ROOT)

import airflow
from jinja2 import TemplateSyntaxError, meta, nodes
from porpoise_airflow import unavailable, versions

# By the name of one of Airflow's own operators, its arguments that may matter to a task of Porpoise's own.
SQL = "sql conn_id parameters autocommit handler output_processor database schema hook_params"
HTTP = "endpoint method headers http_conn_id response_check extra_options request_kwargs"
FIELDS = {
    "BashOperator": "bash_command env append_env cwd skip_on_exit_code output_processor",
    "BashSensor": "bash_command env retry_exit_code",
    "FileSensor": "filepath recursive",
    **dict.fromkeys(["SQLExecuteQueryOperator", "PostgresOperator", "MySqlOperator", "SqliteOperator"], SQL),
    "SqlSensor": "sql conn_id parameters success failure selector fail_on_empty hook_params",
    **dict.fromkeys(["HttpOperator", "SimpleHttpOperator"], f"{HTTP} data response_filter pagination_function"),
    "HttpSensor": f"{HTTP} request_params",
    "EmailOperator": "to cc bcc subject html_content from_email conn_id files custom_headers",
    "SparkSubmitOperator": "application conn_id conf files py_files jars java_class packages name application_args "
    "executor_cores executor_memory driver_memory num_executors deploy_mode yarn_queue archives driver_class_path "
    "exclude_packages repositories total_executor_cores keytab principal proxy_user env_vars spark_binary properties_file",
    "TriggerDagRunOperator": "trigger_dag_id conf wait_for_completion logical_date",
    "ExternalTaskSensor": "external_dag_id external_task_ids external_task_group_id allowed_states failed_states "
    "skipped_states execution_delta execution_date_fn",
}
EVENTS = ("execute", "success", "failure", "retry", "skipped")
# No function can stand for these.
ONLY_NATIVE = ("TriggerDagRunOperator", "ExternalTaskSensor")


def seconds(span: Any) -> float | None:
    return span.total_seconds() if isinstance(span, timedelta) else float(span) if isinstance(span, (int, float)) else None


def is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def expression(node: Any) -> Any:
    """Of Jinja's own syntax tree, the few kinds of node that Porpoise may have a counterpart of."""
    if isinstance(node, nodes.TemplateData):
        return {"text": node.data}
    if isinstance(node, nodes.Name):
        return {"name": node.name}
    if isinstance(node, (nodes.Const, nodes.Neg)) and isinstance(getattr(node, "node", node), nodes.Const):
        return {"constant": node.as_const()}
    if isinstance(node, nodes.Getattr) or (isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const)):
        return {"field": [expression(node.node), str(node.attr if isinstance(node, nodes.Getattr) else node.arg.value)]}
    if isinstance(node, nodes.Filter) and not node.args and not node.kwargs:
        return {"filter": [expression(node.node), node.name]}
    if isinstance(node, nodes.Call) and not node.dyn_args and not node.dyn_kwargs:
        named = {it.key: expression(it.value) for it in node.kwargs}
        return {"call": [expression(node.node), [expression(it) for it in node.args], named]}
    return "other"


def field(value: Any, task: Any, environment: Any) -> Any:
    """`environment` is Jinja's, if the value is a template."""
    if hasattr(value, "operator") and hasattr(value, "key") and environment:
        value = str(value)
    if isinstance(value, str) and environment and value.endswith(tuple(task.template_ext)):
        return "other"
    if isinstance(value, str) and environment:
        try:
            parts = environment.parse(value).body
        except TemplateSyntaxError:
            return "other"
        is_flat = all(isinstance(it, nodes.Output) for it in parts)
        return {"template": [expression(it) for part in parts for it in part.nodes]} if is_flat else "other"
    if isinstance(value, (list, tuple, set)):
        return {"list": [field(it, task, environment) for it in (sorted(value) if isinstance(value, set) else value)]}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"map": {key: field(it, task, environment) for key, it in value.items()}}
    if type(value).__name__ == "ArgNotSet":
        return {"value": None}
    if callable(value) and str(getattr(value, "__module__", "")).startswith(("airflow.providers.", "airflow.operators.", "operator")):
        # The default of such an argument.
        return {"value": None}
    value = seconds(value) if isinstance(value, timedelta) else getattr(value, "value", value)
    return {"value": value} if is_json(value) else "other"


def context_keys(task: Any, environment: Any) -> set[str]:
    """Those that its function takes as arguments, or its templates name."""
    function = getattr(task, "python_callable", None)
    keys = set(inspect.signature(function).parameters) if inspect.isfunction(function) else set()
    for value in (getattr(task, name, None) for name in task.template_fields):
        try:
            keys |= meta.find_undeclared_variables(environment.parse(value)) if isinstance(value, str) and "{" in value else set()
        except TemplateSyntaxError:
            continue
    return keys - set(getattr(task, "op_kwargs", None) or ())


def asset(it: Any) -> Any:
    if hasattr(it, "objects") and "Alias" not in type(it).__name__:
        return {"all" if type(it).__name__.endswith("All") else "any": [asset(part) for part in it.objects]}
    name = getattr(it, "name", None) or getattr(it, "uri", None)
    if "Alias" in type(it).__name__:
        return {"alias": name}
    return {"one": {"name": name or str(it), "is_watched": bool(getattr(it, "watchers", None))}}


def literal_count(source: Any) -> int | None:
    """How many times a mapped task runs, if no other task decides that."""
    total = 1
    for column in source.value.values() if isinstance(source.value, dict) else [source.value]:
        if not isinstance(column, (list, tuple, dict, set, range)):
            return None
        total *= len(column)
    return total


def describe_task(task: Any, environment: Any, is_constant: bool) -> dict[str, Any]:
    """Unless it `is_constant`, its arguments may hold the value of a variable or a connection, and are not told."""
    is_mapped, source = versions.is_mapped(task), versions.expand_input(task)
    kind = task.operator_class if is_mapped else type(task)
    own = task.partial_kwargs if is_mapped else {}

    def get(name: str, default: Any = None) -> Any:
        return own.get(name, getattr(task, name, getattr(task, f"_{name}", default)))

    names = FIELDS.get(kind.__name__, "") if kind.__module__.startswith("airflow.") and source is None else ""
    names = names if is_constant or kind.__name__ in ONLY_NATIVE else ""
    templated = {it.lstrip("_") for it in task.template_fields}
    bases = [it.__name__ for it in kind.__mro__]
    connections = {**vars(task), **own}
    params = task.params.dump() if hasattr(task.params, "dump") else task.params or {}
    return {
        "id": task.task_id,
        "classes": bases,
        "upstream": sorted(task.upstream_task_ids),
        "trigger_rule": getattr(task.trigger_rule, "value", task.trigger_rule),
        "description": inspect.cleandoc(str(get("doc_md") or get("doc") or "")),
        "fields": {it: field(get(it), task, environment if it in templated else None) for it in names.split()},
        "params": {name: value for name, value in params.items() if is_json(value)},
        "has_hooks": any(versions.callbacks(task, it) for it in EVENTS) or bool(get("pre_execute_hook") or get("post_execute_hook")),
        "connections": sorted({it for name, it in connections.items() if name.endswith("conn_id") and isinstance(it, str)}),
        "unavailable": sorted(context_keys(task, environment) & set(unavailable.KEYS)),
        "expansion": source and {"count": literal_count(source), "is_of_group": not is_mapped},
        "outlets": [asset(it) for it in get("outlets") or [] if hasattr(it, "uri") or "Alias" in type(it).__name__],
        "sensor": "BaseSensorOperator" in bases and {
            "interval": seconds(get("poke_interval", 60)),
            "timeout": seconds(get("timeout", 7 * 86400)),
            "skips": bool(get("soft_fail") or get("never_fail")),
            "defers": bool(get("deferrable")),
        } or None,
        "retries": get("retries") or 0,
        "backoff": float(2 if get("retry_exponential_backoff") is True else get("retry_exponential_backoff") or 1),
        "skips_all": "ShortCircuitOperator" in bases and bool(get("ignore_downstream_trigger_rules", True)),
        "mails": bool(get("email") and (get("email_on_failure") or get("email_on_retry"))),
        "pushes": bool(get("do_xcom_push", True)),
        "limit": get("max_active_tis_per_dagrun") or get("max_active_tis_per_dag"),
        **{name: seconds(get(name)) for name in ("retry_delay", "max_retry_delay", "execution_timeout")},
        **{name: get(name) for name in ("pool", "pool_slots", "priority_weight", "queue")},
        **{name: bool(get(name)) for name in ("is_setup", "is_teardown", "on_failure_fail_dagrun", "depends_on_past")},
        "unkept": [it for it in ("wait_for_downstream", "run_as_user", "executor_config", "sla", "retry_policy", "inlets") if get(it)],
    }


def fire_after(table: Any, moment: Any) -> Any:
    """The first run whose logical date is not before a moment."""
    restriction = versions.find("TimeRestriction", "timetables.base")(earliest=moment, latest=None, catchup=True)
    return table.next_dagrun_info(last_automated_data_interval=None, restriction=restriction)


def describe_schedule(dag: Any) -> dict[str, Any]:
    outer = versions.timetable(dag)
    table = getattr(outer, "timetable", outer)
    condition = getattr(outer, "asset_condition", None) or getattr(outer, "dataset_condition", None)
    zone = getattr(table, "_timezone", None) or dag.timezone
    found = {
        "timetable": type(table).__name__ if type(table).__module__.startswith("airflow.timetables.") else f"{type(table).__name__} of its own",
        "cron": getattr(table, "_expression", None),
        "delta": seconds(getattr(table, "_delta", None)),
        "has_interval": bool(getattr(table, "_interval", None)),
        "timezone": getattr(zone, "name", None) or getattr(zone, "key", None) or str(zone),
        # Where there are none, Airflow has an object that is false.
        "assets": asset(condition) if condition else None,
    }
    if found["cron"] or found["delta"]:
        start = min((it.start_date for it in [dag, *dag.tasks] if it.start_date), default=None)
        found["first"] = start and fire_after(table, start).run_after.isoformat()
        is_trigger = hasattr(table, "_interval")
        ends = [it.end_date for it in dag.tasks]
        end = max(ends) if ends and all(ends) else dag.end_date
        after = end and not is_trigger and fire_after(table, end + timedelta(seconds=1))
        last = end if is_trigger or not after else after.data_interval.start if found["cron"] else end + table._delta
        found["last"] = last and last.isoformat()
    return found


def describe_param(param: Any) -> dict[str, Any]:
    schema = param.schema if is_json(param.schema) else {}
    described = {"schema": schema, "description": param.description or ""}
    return {**described, "default": [param.value] if is_json(param.value) else []}


def file_of(path: str) -> str:
    """Relative to the folder. That of a DAG in an archive is the archive."""
    relative = os.path.relpath(os.path.join(ROOT, path), ROOT)
    return relative.partition(".zip/")[0] + ".zip" if ".zip/" in relative else relative


def describe_dag(dag: Any, is_constant: bool) -> dict[str, Any]:
    environment = dag.get_template_env()
    tasks = [describe_task(task, environment, is_constant) for task in dag.tasks]
    for name, outermost in (("start_date", min), ("end_date", max)):
        dates = [getattr(it, name) for it in dag.tasks]
        of_the_dag = outermost(dates) if dates and all(dates) else getattr(dag, name)
        for task, date in zip(tasks, dates):
            task["unkept"] += [name] if date and date != of_the_dag else []
    return {
        "id": dag.dag_id,
        "file": file_of(dag.fileloc),
        "description": dag.description or "",
        "tags": sorted(dag.tags or []),
        "schedule": describe_schedule(dag),
        "catchup": bool(dag.catchup),
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
        "timeout": seconds(dag.dagrun_timeout),
        "fails_fast": bool(getattr(dag, "fail_fast", None) or getattr(dag, "fail_stop", None)),
        "renders_objects": bool(dag.render_template_as_native_obj),
        "macros": sorted({**(dag.user_defined_macros or {}), **(dag.user_defined_filters or {})}),
        "callbacks": [it for it in ("success", "failure") if versions.callbacks(dag, it)],
        "params": {name: describe_param(dag.params.get_param(name)) for name in dag.params},
        "tasks": tasks,
    }


class Lookups:
    """The variables and connections that are asked for while files load, and the files that ask."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        self.connections: set[str] = set()
        self.files: set[str] = set()
        for module in ("models", "sdk"):
            self.watch(versions.find("Variable", module), "get", self.variables)
            self.watch(versions.find("Connection", module), "get", self.connections)
            self.watch(versions.find("Connection", module), "get_connection_from_secrets", self.connections)

    def watch(self, owner: Any, method: str, names: set[str]) -> None:
        original = getattr(owner, method, None)
        if original is None:
            return

        def watched(*args: Any, **kwargs: Any) -> Any:
            names.add(str(args[0] if args else kwargs.get("key", kwargs.get("conn_id"))))
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
            self.files.update(it for it in callers if it.startswith(os.path.join(ROOT, "")) and "site-packages" not in it)
            return original(*args, **kwargs)

        setattr(owner, method, staticmethod(watched))


def known(prefix: str, model: str, column: str, asked_for: set[str]) -> list[str]:
    """The names, and not the values, of the variables or connections that this Airflow has."""
    names = {name[len(prefix) :].lower() for name in os.environ if name.startswith(prefix)}
    url = airflow.settings.SQL_ALCHEMY_CONN
    # Asking would make the file.
    if not url.startswith("sqlite:///") or os.path.exists(url[len("sqlite:///") :]):
        try:
            with versions.find("create_session", "utils.session")() as session:
                names.update(row[0] for row in session.query(getattr(versions.find(model, "models"), column)))
        except Exception as failure:  # noqa: BLE001
            print(f"Airflow's database gives no {model}s: {type(failure).__name__}", file=sys.stderr)
    return sorted(names | asked_for)


def main() -> None:
    lookups = Lookups()
    bag = versions.load(FOLDER)
    # What another module has read may be in any DAG.
    is_shared = not lookups.files <= {it.fileloc for it in bag.dags.values()} | {os.path.join(ROOT, it) for it in bag.import_errors}
    dags, broken = [], {file_of(path): str(why) for path, why in bag.import_errors.items()}
    for dag in sorted(bag.dags.values(), key=lambda it: str(it.dag_id)):
        try:
            dags.append(json.loads(json.dumps(describe_dag(dag, not is_shared and dag.fileloc not in lookups.files), allow_nan=False)))
        except Exception as failure:  # noqa: BLE001
            broken[f"{file_of(dag.fileloc)} ({dag.dag_id})"] = f"{type(failure).__name__}: {failure}"
    modules = [(name, vars(it).get("__file__") or "") for name, it in list(sys.modules.items()) if inspect.ismodule(it)]
    imported = [path for name, path in modules if not name.startswith("unusual_prefix_")]
    plugins = os.path.join(os.path.realpath(airflow.settings.PLUGINS_FOLDER), "")
    result = {
        "version": airflow.__version__,
        "python": sys.executable,
        "dags": dags,
        "broken": broken,
        "imported": sorted(file_of(path) for path in imported if path.startswith(os.path.join(ROOT, ""))),
        "has_plugins": any(path.startswith(plugins) for path in imported),
        "variables": known("AIRFLOW_VAR_", "Variable", "key", lookups.variables),
        "connections": known("AIRFLOW_CONN_", "Connection", "conn_id", lookups.connections),
    }
    with open(sys.argv[2], "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main()
