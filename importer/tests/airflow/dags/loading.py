"""A file that reads a variable as it loads, and a callback at a timeout."""

import os
import time
from datetime import timedelta

import pendulum
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.operators.bash import BashOperator

START = pendulum.datetime(2026, 1, 1, tz="UTC")
MARK = os.path.join(Variable.get("scratch", default_var="/nowhere"), "timed-out")

with DAG("loading", start_date=START, schedule=None):

    @task(execution_timeout=timedelta(seconds=1), on_failure_callback=lambda _: open(MARK, "w").close())
    def slow():
        time.sleep(30)

    slow() >> BashOperator(task_id="was_told", bash_command=f"rm {MARK}", trigger_rule="all_done")
