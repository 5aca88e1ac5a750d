#!/usr/bin/env bash
# Runs real Spark, Flink, MapReduce and dbt, on loopback. Needs a JDK 17, Python 3.11 or later and 3 GB of memory.
# The first run installs about 1 GB into ENGINES. Arguments go to the test runner.
set -euo pipefail
cd "$(dirname "$0")/../../.."

engines=${ENGINES:-$PWD/target/engines}
if [ ! -e "$engines/installed" ]; then
  python3 -m venv "$engines"
  "$engines/bin/pip" install pyspark==4.3.0 cloudpickle python-dateutil pytz ruamel.yaml typing_extensions
  # Their other dependencies serve only functions that are written in Python.
  "$engines/bin/pip" install --no-deps apache-flink==2.3.0 apache-flink-libraries==2.3.0
  touch "$engines/installed"
fi
[ -x "$engines/bin/dbt" ] || "$engines/bin/pip" install dbt-core==1.11.17 dbt-duckdb==1.12.0
packages=$("$engines/bin/python" -c 'import site; print(site.getsitepackages()[0])')
export PATH=$engines/bin:$PATH SPARK_HOME=$packages/pyspark FLINK_HOME=$packages/pyflink HADOOP_HOME=$PWD/cli/tests/engines/hadoop
cargo test --workspace --test engines -- --test-threads 1 "$@"
