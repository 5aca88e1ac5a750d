"""The context of a task: its run, its dates and its params, with the meanings that Airflow gives them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import pendulum

from . import unavailable
from .unavailable import NeedsAirflow, Unavailable
from .versions import IS_2, find, timetable
from .xcoms import RETURN_KEY, XComs

RUN_TYPES = {"schedule": "scheduled", "backfill": "backfill", "asset": "dataset_triggered" if IS_2 else "asset_triggered"}
SOURCES = ("sdk.execution_time.context", "utils.context")


class Record:
    """Stands for a row of Airflow's database, with only the columns that Porpoise knows."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NeedsAirflow(f"`{type(self).__name__}.{name}`")


def dates(dag: Any, time: Any, is_scheduled: bool) -> tuple[Any, Any, Any]:
    """The logical date and the data interval. Porpoise's time is when a schedule fires, which is an interval's end."""
    table = timetable(dag)
    table = getattr(table, "timetable", table)
    start, end = table.infer_manual_data_interval(run_after=time)
    if not is_scheduled:
        return time, start, end
    return (time if hasattr(table, "_interval") else start), start, end


class DagRun(Record):
    def __init__(self, dag: Any, time: str, trigger: str, conf: Mapping[str, Any]) -> None:
        self.dag, self.dag_id, self.conf, self.state = dag, dag.dag_id, dict(conf), "running"
        self.run_type = find("DagRunType", "utils.types")(RUN_TYPES.get(trigger, "manual"))
        self.run_after = self.start_date = pendulum.parse(time).in_timezone("UTC")
        moments = dates(dag, self.run_after, trigger in ("schedule", "backfill"))
        self.logical_date, self.data_interval_start, self.data_interval_end = (it.in_timezone("UTC") for it in moments)
        self.execution_date, self.external_trigger = self.logical_date, trigger not in RUN_TYPES
        self.run_id = f"{self.run_type.value}__{(self.logical_date if IS_2 else self.run_after).isoformat()}"
        self.partition_key = self.partition_date = self.end_date = self.team_name = None


class TaskInstance(Record):
    def __init__(self, task: Any, run: DagRun, xcoms: XComs) -> None:
        self.task, self.dag_run, self.xcoms, self.map_index = task, run, xcoms, xcoms.index
        self.task_id, self.dag_id, self.run_id, self.state = task.task_id, task.dag_id, run.run_id, "running"
        self.try_number, self.max_tries = int(os.environ["PORPOISE_ATTEMPT"]), task.retries or 0
        self.execution_date = self.logical_date = run.logical_date
        self.start_date, self.end_date, self.test_mode = pendulum.now("UTC"), None, False
        self.id = f"{os.environ['PORPOISE_RUN_ID']}/{os.environ['PORPOISE_TASK']}"
        self.log_url, self.hostname, self.is_mapped = "", os.uname().nodename, xcoms.index >= 0
        self.context: Any = None

    def xcom_push(self, key: str, value: Any, **_: Any) -> None:
        self.xcoms.push(key, value)

    def xcom_pull(
        self,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str = RETURN_KEY,
        include_prior_dates: bool = False,
        *,
        map_indexes: Any = None,
        default: Any = None,
        run_id: str | None = None,
        session: Any = None,
    ) -> Any:
        if include_prior_dates or dag_id not in (None, self.dag_id) or run_id not in (None, self.run_id):
            raise NeedsAirflow("an XCom of another run")
        return self.xcoms.pull(task_ids, key, map_indexes, default)

    def get_dagrun(self, *_: Any, **__: Any) -> DagRun:
        return self.dag_run

    def get_template_context(self, *_: Any, **__: Any) -> Any:
        return self.context


def spelt(name: str, moment: Any) -> dict[str, str]:
    return {name: moment.strftime("%Y-%m-%d"), f"{name}_nodash": moment.strftime("%Y%m%d")}


def of_airflow_2(dag: Any, run: DagRun) -> dict[str, Any]:
    """What only that has."""
    logical, day = run.logical_date, timedelta(days=1)
    keys = {"execution_date": logical, "conf": find("conf", "configuration"), "test_mode": False, "expanded_ti_count": None}
    keys.update(**spelt("yesterday_ds", logical - day), **spelt("tomorrow_ds", logical + day))
    if run.external_trigger:
        before, after = logical, logical
    else:
        before, after = dag.previous_schedule(logical) or logical, run.data_interval_end
    keys.update(**spelt("prev_ds", before), **spelt("next_ds", after), prev_execution_date=before, next_execution_date=after)
    return keys


def build(task: Any, run: Mapping[str, Any], params: Mapping[str, Any], xcoms: XComs) -> Any:
    """`params` are the workflow's, with `conf` among them."""
    dag = task.dag
    declared = dag.params.dump()
    given = {name: value for name, value in params.items() if name != "conf" and value != declared.get(name)}
    dag_run = DagRun(dag, run["time"], run["trigger"], {**given, **params.get("conf", {})})
    ti, logical = TaskInstance(task, dag_run, xcoms), dag_run.logical_date
    merge = find("process_params", "sdk.definitions.param", "models.param")
    variables, macros = find("VariableAccessor", *SOURCES), find("MacrosAccessor", *SOURCES)
    keys: dict[str, Any] = {name: Unavailable(name) for name in unavailable.KEYS}
    keys.update(spelt("ds", logical), ts=logical.isoformat(), ts_nodash=logical.strftime("%Y%m%dT%H%M%S"))
    keys.update(
        dag=dag,
        dag_run=dag_run,
        task=task,
        ti=ti,
        task_instance=ti,
        run_id=dag_run.run_id,
        logical_date=logical,
        data_interval_start=dag_run.data_interval_start,
        data_interval_end=dag_run.data_interval_end,
        ts_nodash_with_tz=keys["ts"].replace("-", "").replace(":", ""),
        task_instance_key_str=f"{dag.dag_id}__{task.task_id}__{keys['ds_nodash']}",
        params=merge(dag, task, dag_run if IS_2 else dag_run.conf, suppress_exception=False),
        macros=macros() if macros else __import__("airflow.macros").macros,
        var={"json": variables(deserialize_json=True), "value": variables(deserialize_json=False)},
        conn=find("ConnectionAccessor", *SOURCES)(),
        inlets=task.inlets,
        outlets=task.outlets,
        outlet_events=(find("OutletEventAccessors", *SOURCES) or dict)(),
        map_index_template=getattr(task, "map_index_template", None),
    )
    keys.update(of_airflow_2(dag, dag_run) if IS_2 else {"partition_key": None, "task_reschedule_count": 0})
    ti.context = find("Context", "utils.context")(keys) if IS_2 else keys
    return ti.context
