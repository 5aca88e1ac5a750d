"""The built image at work. check.sh builds it, and gives these tests a network of their own."""

import json
import os
import secrets
import shutil
import unittest

from common import HOST, REPOSITORY, Case, Client, render, run, until
from pods import Namespace, answer, await_probes, pod_of
from runtime import Running, image

URL = "http://127.0.0.1:7470"
EXAMPLES = "/usr/share/porpoise/examples"


class Contained(Case):
    def volume(self, path):
        """As an engine makes one: a copy of the image's folder, with its owner."""
        folder = self.folder() / "volume"
        run("cp", "--archive", image()[0] / path.lstrip("/"), folder)
        return folder

    def alone(self, *args, **environment):
        return Running(self, list(args), environment, {path: self.volume(path) for path in ["/tmp", "/home/porpoise", "/var/lib/porpoise"]})

    def pod(self, namespace, workload):
        pod, running = pod_of(workload), None
        security = pod["securityContext"]
        for container in namespace.containers(pod):
            if running:
                running.finish()
            for folder in container.mounts.values():
                shutil.chown(folder, 0, security["fsGroup"])
                folder.chmod(0o2777)
            memory = int(container.spec["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
            user = security["runAsUser"], security["runAsGroup"]
            running = Running(self, container.args, container.environment, container.mounts, container.command, user, memory)
        return running

    def check_worker(self, client, worker, tokens):
        """It runs tasks, shows them no token, leaves no zombie, and drains."""
        client.sales()
        seen = client.finish(client.start({
            "look": {"shell": "id -u; env; cat /proc/*/environ /proc/*/cmdline /var/lib/porpoise/* 2> /dev/null || true"},
            "write": {"shell": "touch ~/file /tmp/file && jq --version"},
            "python": {"python": "import ssl, zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo')"},
            "install": {"python": "import pip", "requirements": ["--no-index", "--find-links /usr/share/python-wheels", "pip"]},
        }))
        self.assertIn("7470\n", seen)
        self.assertIn("task-keeper", seen)
        self.assertEqual([token for token in tokens if token in seen], [])

        orphan = worker.execute("sh", "-c", "sleep 0.2 > /dev/null 2>&1 & echo $!").strip()
        until("the orphan to be reaped", lambda: orphan not in worker.execute("ls", "/proc").split(), 10)

        run_id = client.start({"hold": {"shell": "until [ -e /tmp/release ]; do sleep 0.05; done", "on_lost": "fail"}})
        until("the task to start", lambda: client("workers")[0]["running"] == 1)
        worker.stop()
        until("the drain", lambda: client("workers")[0].get("limited_by") == "draining")
        worker.execute("touch", "/tmp/release")
        client.finish(run_id)
        worker.finish()

    def test_it_runs_examples_with_no_server(self):
        self.assertRegex(self.alone("run", f"{EXAMPLES}/sales/sales.yaml").finish(), r"total +\d+ +\d+\.\d\d")
        self.alone("run", f"{EXAMPLES}/functions/functions.yaml").finish()

    def test_it_is_a_server_by_default(self):
        server = self.alone(PORPOISE_PLAINTEXT="true")
        until("the server", lambda: answer(f"{URL}/readyz"))
        server.execute("porpoise", "apply", f"{EXAMPLES}/sales/sales.yaml")
        server.execute("porpoise", "start", "sales", "--wait")
        server.stop()
        server.finish()

    def test_the_compose_files_services(self):
        token, folder = secrets.token_hex(), self.folder()
        shutil.copy(REPOSITORY / "packaging/compose/compose.yaml", folder)
        (folder / ".env").write_text(f"WORKER_TOKEN={token}\n")
        services = json.loads(run("docker-compose", "config", "--format", "json", cwd=folder))["services"]
        gateway, worker = (
            Running(self, it["command"], it["environment"], {volume["target"]: self.volume(volume["target"]) for volume in it["volumes"]})
            for it in [services["gateway"], services["worker"]]
        )
        until("the gateway", lambda: answer(f"{URL}/readyz"))
        gateway.execute(*services["gateway"]["healthcheck"]["test"][1:])
        admin = gateway.execute("cat", "/var/lib/porpoise/admin-token").strip()
        self.check_worker(Client(URL, admin), worker, [token, admin])
        gateway.stop()
        gateway.finish()

    def check_chart(self, namespace, values, kind):
        objects, certificate = render(values | {"tls": {"secretName": "tls"}}), namespace.certify()
        gateway = self.pod(namespace, objects[f"{kind}/porpoise-gateway"])
        await_probes(pod_of(objects[f"{kind}/porpoise-gateway"])["containers"][0], "127.0.0.1")
        worker = self.pod(namespace, objects["Deployment/porpoise-worker-default"])
        client = Client("https://127.0.0.1:7470", namespace.data["keys"]["admin-token"], certificate)
        [listed] = until("the worker", lambda: client("workers"))
        self.assertIn(HOST, worker.log.read_text())
        self.assertLessEqual(listed["memory_available"], 2 << 30)
        self.check_worker(client, worker, namespace.data["keys"].values())
        gateway.stop()
        self.assertNotIn("WARN", gateway.finish())

    def test_the_charts_pods(self):
        self.check_chart(Namespace(self, "127.0.0.1"), {}, "StatefulSet")

    @unittest.skipUnless(os.environ.get("FDB_CLIENTS"), "NOT RUN: FDB_CLIENTS is not set")
    def test_the_charts_pods_on_foundationdb(self):
        namespace = Namespace(self, "127.0.0.1")
        namespace.data["fdb-config"] = {"cluster-file": self.foundationdb()}
        self.check_chart(namespace, {"foundationdb": {"configMap": "fdb-config"}}, "Deployment")
