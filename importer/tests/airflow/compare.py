"""Imports a folder of DAGs, runs each with `airflow dags test` and with `porpoise run`, and compares every task's state and value.

Run it with the Python that has Airflow. The DAGs' own code runs twice, so read it first. It exits with 1 on a difference
that the import's report did not name, or if no DAG came out the same.
"""

import argparse
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

TIME = "2026-03-04T05:06:07+00:00"
AIRFLOW = [sys.executable, "-m", "airflow"]
IS_2 = version("apache-airflow").startswith("2.")


def call(command, log, seconds=None):
    """What it prints, or None if it does not end in time."""
    with open(log, "a") as errors:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, start_new_session=True)
        try:
            printed = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None
        errors.write(printed)
    return printed


def in_airflow(dag, source, scratch, seconds):
    """Each task's state and value, by its name. None if the run does not end."""
    where = ["--subdir" if IS_2 else "--dagfile-path", source]
    if call([*AIRFLOW, "dags", "test", dag, TIME, *where], scratch / f"{dag}.airflow.log", seconds) is None:
        return None
    query = """select task_id, map_index, state, value from task_instance
        left join (select * from xcom where key = 'return_value') using (dag_id, task_id, run_id, map_index)
        where dag_id = ?1 and run_id = (select run_id from dag_run where dag_id = ?1 order by id desc)"""
    with closing(sqlite3.connect(scratch / "home/airflow.db")) as database:
        rows = database.execute(query, [dag]).fetchall()
        run = database.execute("select state from dag_run where dag_id = ? order by id desc", [dag]).fetchone()
    if not run or run[0] not in ("success", "failed"):
        return None
    found = {"the run": (run[0], None)}
    for task, index, state, stored in rows:
        value = json.loads(stored) if isinstance(stored, (str, bytes)) else stored
        found[task if index < 0 else f"{task}[{index}]"] = (state, value)
    return found


def in_porpoise(command, log, seconds):
    printed = call(command, log, seconds)
    if not printed:
        return {}
    run = json.loads(printed)
    tasks = [{"name": "the run", "state": run["state"]}, *run["tasks"]]
    return {it["name"]: (it["state"].replace("succeeded", "success"), returned(it.get("outputs") or {})) for it in tasks}


def returned(outputs):
    rows = [list(row.values()) for row in outputs["rows"]] if outputs.get("rows") else None
    return next((it for it in (outputs.get("result"), rows, outputs.get("body")) if it is not None), None)


def named_in(report, workflow):
    """Each task that the report says something about, with that. A note on the workflow as a whole excuses nothing."""
    places = [(place, it["message"]) for it in report["differences"] for place in it["places"]]
    return [(place["task"], message) for place, message in places if place["workflow"] == workflow and place["task"]]


def with_descendants(tasks, dag, scratch):
    with closing(sqlite3.connect(scratch / "home/airflow.db")) as database:
        [stored] = database.execute("select data from serialized_dag where dag_id = ?", [dag]).fetchone()
    downstream = {it["__var"]["task_id"]: it["__var"].get("downstream_task_ids", []) for it in json.loads(stored)["dag"]["tasks"]}
    while more := {it for task in tasks for it in downstream[task]} - tasks:
        tasks = tasks | more
    return tasks


def compare(workflow, report, options, scratch):
    dag, text = workflow["name"], Path(workflow["file"]).read_text()
    if any(place["workflow"] == dag for it in report["unsupported"] for place in it["places"]):
        return "has a task that was not carried over", []
    source = text.partition("# Imported from ")[2].partition(", with Airflow")[0]
    arguments = dag, str(options.folder / source), scratch, options.seconds
    theirs = in_airflow(*arguments)
    if theirs is None:
        return "does not end in Airflow", []
    named = set(re.findall(r"name: ([\w.-]+)", text)) - {dag}
    others = [f"--with={it['file']}" for it in report["workflows"] if it["name"] in named]
    command = [options.porpoise, "run", workflow["file"], "--json", "--time", TIME, *others, *options.flag]
    ours = in_porpoise(command, scratch / f"{dag}.porpoise.log", options.seconds)
    differing = [task for task in theirs if ours.get(task) != theirs[task]]
    lines = [f"{task}: Airflow {theirs[task]}, Porpoise {ours.get(task)}"[:400] for task in differing]
    if not differing:
        return "same", []
    # The run's state follows from its tasks', and a task's from those before it.
    tasks = {task.partition("[")[0] for task in differing} - {"the run"}
    notes = [(task, message) for task, message in named_in(report, dag) if task in tasks]
    if tasks and tasks <= with_descendants({task for task, _ in notes}, dag, scratch):
        # Whether a note covers the difference is for the reader to judge.
        states = any(ours.get(task, [None])[0] != theirs[task][0] for task in differing)
        verdict = f"differs in {'states' if states else 'values'}, where the report has a note"
        return verdict, lines + [f"the report on {task}: {message}" for task, message in notes]
    again = in_airflow(*arguments) or theirs
    if all(again.get(task) != theirs[task] for task in differing):
        return "differs only where two runs of Airflow do", lines
    return "DIFFERS", lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda it: Path(it).resolve())
    parser.add_argument("dags", nargs="*", help="only these DAGs")
    parser.add_argument("--without", nargs="*", default=[], metavar="DAG")
    parser.add_argument("--porpoise", default="porpoise")
    parser.add_argument("--flag", action="append", default=[], help="for `porpoise run`, such as --flag=--secret=NAME=VALUE")
    parser.add_argument("--seconds", type=int, default=120, help="the most that a run may take")
    options, scratch = parser.parse_args(), Path(tempfile.mkdtemp(prefix="porpoise-compare-"))
    os.environ.update(
        AIRFLOW_HOME=str(scratch / "home"),
        AIRFLOW__CORE__DAGS_FOLDER=str(options.folder),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=f"sqlite:///{scratch}/home/airflow.db",
        AIRFLOW__CORE__FERNET_KEY="",
        PYTHONDONTWRITEBYTECODE="1",
    )
    print(f"The logs are in {scratch}")
    for step in (["db", "migrate"], ["dags", "reserialize"]):
        call([*AIRFLOW, *step], scratch / "prepare.log")
    command = [options.porpoise, "import", "airflow", options.folder, "--python", sys.executable, "--out", scratch / "out"]
    report = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False).stdout)
    lost = sum(len(it["places"]) for it in report["unsupported"])
    tasks = sum(it["task_count"] for it in report["workflows"])
    print(f"{len(report['workflows'])} DAGs imported and {len(report['left_out'])} left out. {tasks - lost} of {tasks} tasks carried over")
    counts = Counter()
    for workflow in report["workflows"]:
        if workflow["name"] not in options.without and workflow["name"] in (options.dags or [workflow["name"]]):
            verdict, lines = compare(workflow, report, options, scratch)
            counts[verdict] += 1
            print(f"{workflow['name']}: {verdict}", *lines, sep="\n    ", flush=True)
    print(*(f"{count:4} {verdict}" for verdict, count in counts.most_common()), sep="\n")
    return "DIFFERS" in counts or "same" not in counts


if __name__ == "__main__":
    sys.exit(main())
