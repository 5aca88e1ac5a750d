"""The functions that the imported workflows call."""

from __future__ import annotations

import atexit
import json
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Mapping
from typing import Any

# Airflow reads its settings as it is imported, and writes into its home.
DAGS = os.path.join(os.environ["PORPOISE_FILES"], "dags")
os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = DAGS
sys.path.append(DAGS)
if "AIRFLOW_HOME" not in os.environ:
    os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="porpoise-airflow-")
    atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)

from . import context as contexts
from . import execution, unavailable, versions
from . import xcoms as exchange

exchange.install()

# The workflows have this as their `skip_code`.
SKIP_CODE = 99

Values = Mapping[str, Any]


class NotYet(Exception):
    """A sensor's condition is not met."""


def prepare(dag: Values, task_id: str, run: Values, params: Values, given: Values, index: int) -> Any:
    """Each call has a DAG of its own, since rendering a task changes it."""
    bag = versions.load(os.path.join(DAGS, dag["file"]), safe_mode=False)
    if dag["id"] not in bag.dags:
        raise LookupError("".join(bag.import_errors.values()) or f"{dag['file']} no longer has the DAG {dag['id']}")
    task = bag.dags[dag["id"]].get_task(task_id)
    if not versions.IS_2:
        from airflow.sdk.execution_time import task_runner

        task_runner.SUPERVISOR_COMMS = unavailable.Supervisor(task)
    return contexts.build(task, run, params, exchange.XComs(task, index, given))


def notify(owner: Any, event: str, context: Any) -> None:
    """As in Airflow, a callback that fails changes nothing."""
    for function in versions.callbacks(owner, event):
        try:
            function(context)
        except (Exception, unavailable.NeedsAirflow):  # noqa: BLE001
            traceback.print_exc()


def call(
    dag: Values, task: str, run: Values, params: Values, xcoms: Values | None = None, index: int = -1, poll: bool = False
) -> Any:
    """Runs one task. With `poll`, a sensor looks once."""
    context = prepare(dag, task, run, params, xcoms or {}, index)
    original, ti = context["task"], context["ti"]
    try:
        original.render_template_fields(context)
        operator = ti.task = context["task"] = context["task"].prepare_for_execution()
        if hasattr(operator, "poke"):
            vars(operator).update(mode="poke", **({"timeout": 0, "deferrable": False} if poll else {}))
        if hasattr(operator, "refresh_bash_command"):
            # Airflow 2 renders what a `@task.bash` returns by way of its database.
            vars(operator).update(refresh_bash_command=lambda _: operator.render_template_fields(context))
        skips = execution.Skips(operator)
        signal.signal(signal.SIGTERM, lambda *_: (operator.on_kill(), os._exit(128 + signal.SIGTERM)))
        notify(operator, "execute", context)
        with execution.time_limit(operator):
            result = execution.execute(operator, context)
        if index < 0 and any(original.iter_mapped_dependants()) and not isinstance(result, (list, tuple, set, dict)):
            raise TypeError(f"another task is mapped over its result, which is {type(result).__name__}")
    except versions.error("AirflowSkipException") as skip:
        print(f"Skipping: {skip}")
        notify(original, "skipped", context)
        atexit._run_exitfuncs()
        os._exit(SKIP_CODE)
    except (Exception, versions.error("AirflowTaskTimeout")) as failure:
        if poll and isinstance(failure, versions.error("AirflowSensorTimeout")):
            raise NotYet("its condition is not met yet") from None
        context["exception"] = failure
        notify(original, "retry" if ti.try_number <= ti.max_tries else "failure", context)
        raise
    notify(original, "success", context)
    returned = ti.xcoms.own.pop(exchange.RETURN_KEY, None)
    if skips.names and not versions.IS_2:
        # Airflow 3 ends a task where it skips others, so it returns nothing.
        returned = None
    more = {name: value for name, value in (("xcoms", ti.xcoms.own), ("skips", sorted(skips.names))) if value}
    if more:
        with open(os.environ["PORPOISE_OUTPUT"], "a") as outputs:
            outputs.writelines(f"{name}={json.dumps(value)}\n" for name, value in more.items())
    return returned


def count(dag: Values, task: str, run: Values, params: Values, xcoms: Values | None = None) -> int:
    """How many times a mapped task runs."""
    context = prepare(dag, task, run, params, xcoms or {}, -1)
    return exchange.count(context["task"], context)


def callback(dag: Values, task: str, run: Values, params: Values, event: str, reason: str) -> None:
    """Calls a DAG's own callbacks. Airflow gives them the context of one of its tasks."""
    context = prepare(dag, task, run, params, {}, -1)
    context["reason"], context["dag_run"].state = reason, "success" if event == "success" else "failed"
    for function in versions.callbacks(context["dag"], event):
        function(context)
