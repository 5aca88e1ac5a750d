#!/usr/bin/env bash
# Compares the DAGs beside it in real Airflow and in Porpoise, on loopback. Needs Python 3.11, `mailpit`, and the ports below.
# Usage: run.sh PORPOISE VERSION [ARGUMENT OF compare.py...]. The first run installs that Airflow into AIRFLOW_ENV.
set -euo pipefail
porpoise=$(realpath "$1")
cd "$(dirname "$0")"

environment=${AIRFLOW_ENV:-$PWD/../../../target/airflow-$2}
if [ ! -x "$environment/bin/airflow" ]; then
  python3 -m venv "$environment"
  "$environment/bin/pip" install "apache-airflow==$2" apache-airflow-providers-{http,smtp,sqlite}
fi
scratch=$(mktemp -d)
mkdir "$scratch/site" && echo -n 'a page' > "$scratch/site/page.txt"
python3 -m http.server --bind 127.0.0.1 --directory "$scratch/site" 18480 &> /dev/null &
site=$!
mailpit --quiet --disable-version-check --listen 127.0.0.1:18481 --smtp 127.0.0.1:18425 &
trap 'kill "$site" "$!"; rm -r "$scratch"' EXIT

export AIRFLOW_VAR_REGION=north AIRFLOW_VAR_SCRATCH=$scratch AIRFLOW_CONN_FS_DEFAULT=fs:// AIRFLOW_CONN_SITE=http://127.0.0.1:18480
export AIRFLOW_CONN_SHOP="{\"conn_type\": \"sqlite\", \"host\": \"$scratch/shop.db\"}"
export AIRFLOW_CONN_MAIL='smtp://127.0.0.1:18425?disable_tls=true&disable_ssl=true'
# `waits` needs a run of another DAG, so only the end-to-end tests have it.
"$environment/bin/python" compare.py dags "${@:3}" --without waits --porpoise "$porpoise" --flag=--var={region=north,"scratch=$scratch"} \
  --flag=--secret={"shop=sqlite://$scratch/shop.db","site=$AIRFLOW_CONN_SITE",mail=smtp://127.0.0.1:18425} \
  --flag=--secret=airflow-{"shop=$AIRFLOW_CONN_SHOP","site=$AIRFLOW_CONN_SITE","mail=$AIRFLOW_CONN_MAIL",fs_default=fs://}
