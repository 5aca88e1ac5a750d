"""Runs the tasks of Airflow's DAGs as Porpoise's functions, without Airflow's servers. `porpoise import airflow` wrote it."""
