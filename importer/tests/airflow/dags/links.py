"""DAGs that start and wait for each other, and a task that cannot be carried over."""

import pendulum
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sensors.external_task import ExternalTaskSensor

START = pendulum.datetime(2026, 1, 1, tz="UTC")

with DAG("made", start_date=START, schedule="0 2 * * *", params={"word": "default"}):
    BashOperator(task_id="say", bash_command="echo {{ params.word }}")

with DAG("waits", start_date=START, schedule="0 2 * * *"):
    ExternalTaskSensor(task_id="for_say", external_dag_id="made", external_task_id="say")

with DAG("starts", start_date=START, schedule=None):
    TriggerDagRunOperator(task_id="start", trigger_dag_id="made", conf={"word": "given"})

with DAG("looks_back", start_date=START, schedule=None):

    @task
    def since(prev_start_date_success=None):
        return str(prev_start_date_success)

    since()
