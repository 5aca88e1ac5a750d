"""The operators that become tasks of Porpoise's own, against what `run.sh` starts."""

import sys

import pendulum
from airflow import DAG
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.providers.common.sql.operators.sql import (
    SQLColumnCheckOperator,
    SQLExecuteQueryOperator,
)
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.smtp.operators.smtp import EmailOperator
from airflow.sensors.bash import BashSensor
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.python import PythonSensor

START = pendulum.datetime(2026, 1, 1, tz="UTC")

with DAG("database", start_date=START, schedule=None):
    statements = ["drop table if exists sales", "create table sales (day text, n int)", "insert into sales values ('{{ ds }}', 3)"]
    make = SQLExecuteQueryOperator(task_id="make", conn_id="shop", sql=statements, do_xcom_push=False)
    read = SQLExecuteQueryOperator(task_id="read", conn_id="shop", sql="select n, day from sales")
    # No task of Porpoise's stands for this one, so it runs as itself.
    check = SQLColumnCheckOperator(task_id="check", conn_id="shop", table="sales", column_mapping={"n": {"min": {"geq_to": 4}}})

    @task
    def first(rows):
        return list(rows[0])

    make >> SqlSensor(task_id="filled", conn_id="shop", sql="select count(*) from sales") >> [read, check]
    first(read.output)

with DAG("requests", start_date=START, schedule=None):
    there = HttpSensor(task_id="there", http_conn_id="site", endpoint="page.txt")
    there >> HttpOperator(task_id="get", http_conn_id="site", endpoint="page.txt", method="GET", data={"day": "{{ ds }}"})
    there >> HttpOperator(task_id="absent", http_conn_id="site", endpoint="absent", method="GET")
    EmailOperator(task_id="mail", conn_id="mail", from_email="a@example.com", to="b@example.com", subject="{{ ds }}", html_content="Done")

with DAG("sensors_and_settings", start_date=START, schedule=None):
    FileSensor(task_id="file", filepath=sys.executable)
    BashSensor(task_id="never", bash_command="false", poke_interval=1, timeout=2)
    PythonSensor(task_id="soft", python_callable=lambda: False, poke_interval=1, timeout=2, soft_fail=True)
    BashOperator(task_id="in_template", bash_command="echo {{ var.value.region }}")

    @task
    def in_python():
        return [Variable.get("region"), BaseHook.get_connection("site").port]

    in_python()
