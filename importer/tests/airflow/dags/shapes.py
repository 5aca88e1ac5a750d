"""Where Airflow and Porpoise are most easily thought to mean the same. For Airflow 2 and 3."""

import itertools

import pendulum
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowSkipException
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.timetables.interval import CronDataIntervalTimetable

START = pendulum.datetime(2026, 1, 1, tz="UTC")
RULES = ["all_success", "all_failed", "all_done", "all_skipped", "one_success", "one_failed", "one_done", "none_failed"]
RULES += ["none_failed_min_one_success", "none_skipped"]

with DAG("rules", start_date=START, schedule=None):
    codes = {"good": 0, "bad": 1, "skip": 99}
    ends = {name: BashOperator(task_id=name, bash_command=f"exit {code}") for name, code in codes.items()}
    ends["held"] = ends["bad"] >> EmptyOperator(task_id="held")
    for rule, needs in itertools.product(RULES, [*itertools.combinations(ends, 1), *itertools.combinations(ends, 2)]):
        # In Airflow, this is decided by whichever ends first.
        if rule == "all_success" and needs in [("bad", "skip"), ("skip", "held")]:
            continue
        [ends[it] for it in needs] >> EmptyOperator(task_id="-".join([rule, *needs]), trigger_rule=rule)

with DAG("last_tasks_decide", start_date=START, schedule=None):
    BashOperator(task_id="bad", bash_command="false") >> BashOperator(task_id="tidy", bash_command="echo a; echo b", trigger_rule="all_done")

with DAG("dates", start_date=START, schedule=CronDataIntervalTimetable("30 1 * * *", "Asia/Tokyo"), params={"n": 2}):
    for name in ["ds", "ds_nodash", "ts", "data_interval_start", "data_interval_end | ds", "macros.ds_add(ds, -3)", "params.n"]:
        BashOperator(task_id=name.replace(" | ", "_").partition("(")[0], bash_command="echo '{{ %s }}'" % name)  # noqa: UP031

    @task
    def in_python(ds=None, data_interval_start=None, data_interval_end=None, params=None):
        return [ds, data_interval_start.isoformat(), data_interval_end.isoformat(), params["n"]]

    @task.bash
    def in_bash():
        return "echo {{ ds_nodash }}"

    in_python()
    in_bash()

with DAG("values", start_date=START, schedule=None):

    @task(multiple_outputs=True)
    def order():
        return {"sizes": [1, 2, 3], "note": "é ${{ 1 }} '"}

    @task
    def sizes(of):
        return of

    @task
    def double(size):
        if size == 2:
            raise AirflowSkipException
        return size * 2

    @task(trigger_rule="none_failed")
    def total(parts, note):
        return f"{sum(parts)} {note}"

    @task_group
    def each(word):
        sizes.override(task_id="again")(sizes.override(task_id="first")(word))

    @task.branch
    def choose(text):
        return "left" if text.startswith("8") else "right"

    made = order()
    summed = total(double.expand(size=sizes(made["sizes"])), made["note"])
    left = BashOperator(task_id="left", bash_command="echo \"{{ ti.xcom_pull(task_ids='sizes')[1] }}\"")
    choose(summed) >> [left, EmptyOperator(task_id="right")] >> EmptyOperator(task_id="joined")
    each.expand(word=["a", "b"])
