"""Runs what the node module renders, on loopback: three FoundationDB machines, two gateways and a worker.

    python3 terraform/tests/rendered.py PORPOISE

PORPOISE is a build with the fdb feature. terraform, fdbmonitor, fdbserver and fdbcli must be on PATH. Each machine
is a folder, and the paths in its files are moved into it. Everything runs as the caller, and nothing is installed.
"""

import base64
import contextlib
import grp
import json
import os
import pwd
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PORPOISE = str(Path(sys.argv[1]).resolve())
ADDRESSES = ["127.0.0.11", "127.0.0.12", "127.0.0.13"]
USER, GROUP = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name


def find(program):
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/usr/lib/foundationdb")
    return path or sys.exit(f"*** NOT RUN: {program} is not on PATH ***")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, timeout=300, **options).stdout


def render(scratch, machines):
    source = os.path.relpath(REPOSITORY / "terraform/node", scratch)
    modules = {name: {"source": source, **variables} for name, variables in machines.items()}
    files = {name: f"${{module.{name}.files}}" for name in machines}
    (scratch / "main.tf.json").write_text(json.dumps({"module": modules, "output": {"files": {"value": files}}}))
    for step in [["init"], ["apply", "-auto-approve"]]:
        run(find("terraform"), *step, cwd=scratch)
    return json.loads(run(find("terraform"), "output", "-json", "files", cwd=scratch))


class Machine:
    def __init__(self, root, files, processes):
        self.root, self.processes = root, processes
        for folder in ["run", "var/tmp", "var/log/foundationdb", "var/lib/foundationdb/data", "var/cache/porpoise-worker"]:
            (root / folder).mkdir(parents=True)
        for path, file in files.items():
            self.path(path).parent.mkdir(parents=True, exist_ok=True)
            self.path(path).write_text(self.moved(file["content"]))
            self.path(path).chmod(int(file["mode"], 8))

    def path(self, path):
        return self.root / path.lstrip("/")

    def moved(self, text):
        text = re.sub(r"(?<![\w/])/(etc|run|var|usr/local/lib)/", rf"{self.root}\g<0>", text)
        for old, new in [
            ("/usr/sbin/fdbserver", find("fdbserver")),
            ("/usr/bin/porpoise", PORPOISE),
            ("user = foundationdb", f"user = {USER}"),
            ("group = foundationdb", f"group = {GROUP}"),
            ("chown porpoise:", f"chown {USER}:"),
            ("PORPOISE_TASK_USER=porpoise-task", "PORPOISE_TASK_USER=nobody" if os.getuid() == 0 else ""),
        ]:
            text = text.replace(old, new)
        return text

    def unit(self, name):
        """A service's command and environment, as systemd would put them together."""
        packaged, own = REPOSITORY / "packaging/systemd" / name, self.path(f"/etc/systemd/system/{name}")
        text = self.moved(packaged.read_text()) if packaged.exists() else own.read_text()
        text += "".join(path.read_text() for path in own.parent.glob(f"{name}.d/*.conf"))
        # The firewall is not loaded.
        for command in re.findall(r"^ExecStartPre=\+(?!/usr/sbin/nft)(.*)", text, re.MULTILINE):
            run(command)
        pairs = shlex.split(" ".join(re.findall(r"^Environment=(.*)", text, re.MULTILINE)))
        for path in map(Path, re.findall(r"^EnvironmentFile=-?(.*)", text, re.MULTILINE)):
            pairs += shlex.split(path.read_text()) if path.exists() else []
        [command] = re.findall(r"^ExecStart=(.*)", text, re.MULTILINE)
        inherited = {"PATH": f"{Path(PORPOISE).parent}:{os.environ['PATH']}", "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
        return shlex.split(command), inherited | dict(pair.split("=", 1) for pair in pairs)

    def run(self, name):
        command, environment = self.unit(name)
        return run(*command, env=environment)

    def start(self, command, environment=None, **options):
        process = subprocess.Popen(command, env=environment, **options)
        self.processes.callback(process.wait)
        self.processes.callback(process.terminate)
        return process


def describe(scratch, ports):
    def secret(name, value):
        (scratch / name).write_text(value + "\n")
        return ["cat", str(scratch / name)]

    cluster = {"version": "0", "clients_sha256": "", "server_sha256": "", "cluster_id": "rendered", "coordinators": ADDRESSES, "port": free_port()}
    package = {"command": ["false"], "sha256": ""}
    worker_token = secret("worker-token", secrets.token_hex())
    gateway = {
        "public_url": "https://porpoise.example.com",
        "admin_token": secret("admin-token", secrets.token_hex()),
        "secret_key": secret("secret-key", base64.b64encode(secrets.token_bytes()).decode()),
        "worker_tokens": [{"command": secret("other", secrets.token_hex()), "groups": ["gpu"]}, {"command": worker_token, "groups": ["default", "etl"]}],
        "backup": {"hours": 168, "exists": f'test -e "{scratch}/$name"', "keep": f'cp "$file" "{scratch}/$name"'},
    }
    machines = {}
    for number, address in enumerate(ADDRESSES):
        store = {"name": f"store{number}", "address": address, "zone": "abc"[number], "redundancy": "double", "creates": number == 0}
        machines[store["name"]] = {"foundationdb": cluster, "store": store}
    for number, port in enumerate(ports):
        machines[f"gateway{number}"] = {"foundationdb": cluster, "package": package, "gateway": gateway | {"listen": f"127.0.0.1:{port}"}}
    worker = {"urls": [f"https://127.0.0.1:{port}" for port in ports], "token": worker_token, "groups": ["default", "etl"]}
    machines["worker"] = {"package": package, "worker": worker, "environment": {"PORPOISE_CA_CERT": str(scratch / "trusted.pem")}}
    return machines


def check(scratch, processes):
    ports = [free_port(), free_port()]
    machines = {name: Machine(scratch / name, files, processes) for name, files in render(scratch, describe(scratch, ports)).items()}
    stores = [
        machine.start([find("fdbmonitor"), "--conffile", machine.path("/etc/foundationdb/foundationdb.conf"), "--lockfile", machine.path("/run/monitor")])
        for machine in [machines[f"store{number}"] for number in range(3)]
    ]
    first = machines["store0"]
    assert "Database created" in first.run("porpoise-create-database.service")
    assert first.run("porpoise-create-database.service") == ""

    gateways = []
    with (scratch / "trusted.pem").open("w") as trusted:
        for machine in [machines["gateway0"], machines["gateway1"]]:
            run(machine.path("/usr/local/lib/porpoise/make-certificate"), stderr=subprocess.DEVNULL)
            trusted.write(machine.path("/etc/porpoise/chain.pem").read_text())
            gateways.append(machine.start(*machine.unit("porpoise-gateway.service")))
    machines["worker"].start(*machines["worker"].unit("porpoise-worker.service"))

    def porpoise(gateway, *arguments):
        access = {"PORPOISE_TOKEN": (scratch / "admin-token").read_text().strip(), "PORPOISE_CA_CERT": str(scratch / "trusted.pem")}
        return run(PORPOISE, *arguments, "--url", f"https://127.0.0.1:{ports[gateway]}", env=os.environ | access)

    for port in ports:
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
    porpoise(0, "apply", REPOSITORY / "examples/sales/sales.yaml")
    [name] = [workflow["name"] for workflow in json.loads(porpoise(1, "workflows", "--json"))]
    assert json.loads(porpoise(1, "start", name, "--wait", "--json"))["state"] == "succeeded"

    # Even with its mark lost, the first machine leaves the database as it is.
    first.path("/var/lib/foundationdb/porpoise-created").unlink()
    assert "already exists" in first.run("porpoise-create-database.service")
    assert "saved" in machines["gateway0"].run("porpoise-backup.service")
    assert machines["gateway1"].run("porpoise-backup.service") == "" and len(list(scratch.glob("*.backup"))) == 1

    # A zone is lost, with its store machine and its gateway.
    for process in [stores[0], gateways[0]]:
        process.terminate()
        process.wait()
    # fdbcli does not repeat a commit that the recovery fails.
    probe = [find("fdbcli"), "-C", machines["store1"].path("/etc/foundationdb/fdb.cluster"), "--exec", "writemode on; clear probe"]
    assert any(subprocess.run(probe, check=False, timeout=300).returncode == 0 for _ in range(12)), "the store did not recover"
    assert json.loads(porpoise(1, "start", name, "--wait", "--json"))["state"] == "succeeded"
    assert len(json.loads(porpoise(1, "runs", "--json"))) == 2


with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
    Path(folder).chmod(0o755)
    check(Path(folder), stack)
print("passed")
