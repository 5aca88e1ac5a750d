"""What the tests of the chart and the image share."""

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[3]
CHART = REPOSITORY / "packaging/helm/porpoise"
REQUIRED = ["--set", "image.repository=porpoise,secretName=keys"]
# The Service of the release that `render` makes.
HOST = "porpoise.data.svc"


def run(*command, **options):
    done = subprocess.run(command, check=False, text=True, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def render(values):
    """The chart's objects, by KIND/NAME."""
    text = run("helm", "template", "porpoise", CHART, "--namespace", "data", *REQUIRED, "--values", "-", input=json.dumps(values))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in yaml.safe_load_all(text) if it}


def until(what, look, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Case(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def spawn(self, command, **options):
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def foundationdb(self):
        """Starts a database of one process, and returns the text of its cluster file."""
        folder, address = self.folder(), f"127.0.0.1:{free_port()}"
        (folder / "fdb.cluster").write_text(f"test:test@{address}")
        self.spawn(["fdbserver", "-C", "fdb.cluster", "-p", address, "-d", "data", "-L", "."], cwd=folder, stdout=subprocess.DEVNULL)
        run("fdbcli", "-C", folder / "fdb.cluster", "--exec", "configure new single memory")
        return f"test:test@{address}"


class Client:
    def __init__(self, url, token, ca_cert=None):
        self.environment = os.environ | {"PORPOISE_URL": url, "PORPOISE_TOKEN": token}
        self.environment |= {"PORPOISE_CA_CERT": str(ca_cert)} if ca_cert else {}

    def text(self, *arguments):
        return run(os.environ["PORPOISE_TEST_BINARY"], *arguments, env=self.environment)

    def __call__(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def sales(self):
        self("apply", REPOSITORY / "examples/sales/sales.yaml")
        assert self("start", "sales", "--wait")["state"] == "succeeded"

    def start(self, tasks, *arguments):
        """Starts a workflow of these tasks, and returns the run's id."""
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump({"name": "test", "tasks": tasks}, file)
            file.flush()
            self("apply", file.name, *arguments)
        return self("start", "test", *arguments)["id"]

    def finish(self, run_id):
        until("the run to end", lambda: self("status", run_id)["state"] != "running")
        status, log = self("status", run_id), self.text("logs", run_id)
        assert status["state"] == "succeeded", (status, log)
        return log
