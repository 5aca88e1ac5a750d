"""Submits a job that prints a hundred numbers, and exits without waiting for it."""

from pyflink.table import EnvironmentSettings, TableEnvironment

flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
flink.execute_sql("create table numbers (n int) with ('connector' = 'datagen', 'number-of-rows' = '100')")
flink.execute_sql("create table shown (n int) with ('connector' = 'print')")
flink.execute_sql("insert into shown select n from numbers")
