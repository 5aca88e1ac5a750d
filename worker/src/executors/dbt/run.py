"""Lists the nodes of a dbt project as tasks, or builds those of one task. It calls only dbt's command line."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

Json = dict[str, Any]

BUILT = ("model", "seed", "snapshot", "function")
TESTS = ("test", "unit_test")
# These take one writing process at a time. Each task's list then starts with LOCK and a name.
FILE_DATABASES = ("duckdb", "sqlite")
LOCK = "lock:"
MAX_NAME = 100


def plan(manifest: Json, selected: set[str]) -> list[Json]:
    """The tasks, each after those that it needs, in the order that `dbt build` keeps."""
    nodes = {**manifest["nodes"], **manifest.get("unit_tests", {}), **manifest.get("functions", {})}
    chosen = {key: nodes[key] for key in sorted(selected) if key in nodes}
    tests = [key for key, node in chosen.items() if node["resource_type"] in TESTS]
    members = {
        key: [key]
        for key, node in chosen.items()
        if node["resource_type"] in BUILT and node["config"].get("materialized") != "ephemeral"
    }
    built = list(members)
    parents: dict[str, list[str]] = manifest["parent_map"]
    # Sets of nodes are bits. `nearest` looks through what is not built, such as an ephemeral model.
    bit: dict[str, int] = {}
    above: dict[str, int] = {}
    nearest: dict[str, set[str]] = {}
    for key in TopologicalSorter(parents).static_order():
        bit[key], above[key], nearest[key] = 1 << len(bit), 0, set()
        for parent in parents.get(key, []):
            above[key] |= above[parent] | bit[parent]
            nearest[key] |= {parent} if parent in members else nearest[parent]
    needs = {key: set(nearest[key]) for key in built}
    for test in tests:
        tested = sum(bit[parent] for parent in set(parents[test]))
        last = [it for it in parents[test] if it in needs and (above[it] | bit[it]) & tested == tested]
        if last:
            members[last[0]].append(test)
            continue
        # It tests a source, or nodes of which none follows the others. What follows them all waits for it.
        members[test], needs[test] = [test], nearest[test]
        held = {key for key in built if tested and above[key] & tested == tested}
        for key in held:
            if not nearest[key] & held:
                needs[key].add(test)
    order = list(TopologicalSorter({key: sorted(needs[key]) for key in sorted(needs)}).static_order())
    place, names = {key: at for at, key in enumerate(order)}, task_names({key: nodes[key] for key in order})
    return [
        {
            "name": names[key],
            "needs": sorted(place[need] for need in needs[key]),
            "select": [selector(nodes[member]) for member in members[key]],
        }
        for key in order
    ]


def task_names(nodes: dict[str, Json]) -> dict[str, str]:
    short = {key: node["name"] + (f"_v{node['version']}" if node.get("version") else "") for key, node in nodes.items()}
    counts = Counter(short.values())
    names = {key: name if counts[name] == 1 else key for key, name in short.items()}
    for key, name in names.items():
        if len(name.encode()) > MAX_NAME:
            start = name.encode()[: MAX_NAME - 9].decode(errors="ignore")
            names[key] = f"{start}_{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    return names


def selector(node: Json) -> str:
    """dbt has none by id. A dotted name also stands for a folder of that name, which the file's name rules out."""

    def escaped(text: str) -> str:
        return re.sub(r"[\s,\[\]*+@]", "?", text)

    name = "fqn:" + escaped(".".join(node["fqn"]))
    if node["resource_type"] in TESTS:
        return f"{name},resource_type:{node['resource_type']}"
    return f"{name},resource_type:{node['resource_type']},file:{escaped(Path(node['original_file_path']).name)}"


class Project:
    def __init__(self, request: Json, scratch: Path) -> None:
        files = Path(os.environ["PORPOISE_FILES"])
        self.folder, self.target = files / request["project"], scratch / "target"
        self.is_temporary = not os.path.isabs(request["project"])
        if not (self.folder / "dbt_project.yml").is_file():
            sys.exit(f"there is no dbt_project.yml in {request['project']}")
        beside_python = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
        self.program = shutil.which("dbt", path=beside_python) or sys.exit(
            "dbt is not on the worker's PATH: install it there, or name its adapter under `requirements`"
        )
        self.options = ["--vars", request["vars"]]
        self.options += ["--target", request["target"]] if request["target"] else []
        self.options += ["--profiles-dir", str(files / request["profiles_dir"])] if request["profiles_dir"] else []
        # Tasks that share a project's folder must not share these.
        os.environ.update(DBT_TARGET_PATH=str(self.target), DBT_LOG_PATH=str(scratch / "logs"))
        os.environ.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")

    def call(self, *arguments: str, stdout: int | None = None) -> subprocess.CompletedProcess[str]:
        command = [self.program, *arguments, *self.options]
        return subprocess.run(command, cwd=self.folder, stdout=stdout, encoding="utf-8", check=False)

    def read(self, name: str) -> Json:
        return dict(json.loads((self.target / name).read_bytes()))

    def install_packages(self) -> None:
        is_listed = any((self.folder / name).is_file() for name in ("packages.yml", "dependencies.yml"))
        if is_listed and not (self.folder / "dbt_packages").is_dir() and self.call("deps").returncode:
            sys.exit("dbt deps has failed")


def list_nodes(project: Project, request: Json) -> Json:
    choice = [word for key in ("select", "exclude") for text in request[key] for word in (f"--{key}", text)]
    listed = project.call("ls", "--output", "json", "--output-keys", "unique_id", *choice, stdout=subprocess.PIPE)
    selected = set()
    for line in listed.stdout.splitlines():
        if line.startswith('{"unique_id"'):
            selected.add(json.loads(line)["unique_id"])
        else:
            print(line)
    if listed.returncode:
        sys.exit("dbt cannot read the project")
    manifest = project.read("manifest.json")
    tasks = plan(manifest, selected)
    if not tasks:
        sys.exit("the selection holds no model, seed, snapshot or test")
    if manifest["metadata"].get("adapter_type") in FILE_DATABASES:
        for task in tasks:
            task["select"].insert(0, LOCK + manifest["metadata"]["adapter_type"])
    return {"nodes": json.dumps(tasks, separators=(",", ":"))}


def build(project: Project, request: Json) -> Json:
    selectors = [text for text in request["nodes"] if not text.startswith(LOCK)]
    is_in_a_file = len(selectors) < len(request["nodes"])
    if is_in_a_file:
        lock = f"/tmp/porpoise-dbt-{os.getuid()}-{request['nodes'][0][len(LOCK) :]}.lock"
        fcntl.flock(os.open(lock, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), fcntl.LOCK_EX)
    before = set(project.folder.iterdir())
    refresh = ["--full-refresh"] if request["full_refresh"] else []
    code = project.call("build", "--indirect-selection", "empty", *refresh, "--select", *selectors).returncode
    results = project.read("run_results.json")["results"] if (project.target / "run_results.json").exists() else []
    results = [result for result in results if not result["unique_id"].startswith("operation.")]
    for result in results:
        if result["status"] in ("error", "fail"):
            sys.exit(f"{result['unique_id'].split('.')[2]}: {' '.join(str(result['message']).split())}")
    if code:
        sys.exit(code)
    if len(results) != len(selectors):
        sys.exit(f"dbt ran {len(results)} nodes in place of {len(selectors)}: the project has changed during the run")
    made = [path.name for path in set(project.folder.iterdir()) - before if path.suffix in (".duckdb", ".db")]
    if is_in_a_file and project.is_temporary and made:
        sys.exit(f"{made[0]} is in this task's own folder, which no other sees: give the profile an absolute path")
    return {}


def main() -> None:
    request = json.loads(Path(os.environ["PORPOISE_INPUT"]).read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(request, Path(scratch))
        project.install_packages()
        outputs = build(project, request) if request["nodes"] else list_nodes(project, request)
    Path(os.environ["PORPOISE_OUTPUT"]).write_text("".join(f"{name}={value}\n" for name, value in outputs.items()))


if __name__ == "__main__":
    main()
