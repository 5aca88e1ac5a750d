"""Starts the chart's pods as the caller's processes. Each volume is a folder, and the Service is an address on loopback."""

import json
import os
import random
import subprocess
import unittest

from common import HOST, Case, Client, render, run, until
from pods import Namespace, answer, await_probes, pod_of


def loopback():
    """An address of its own, on which the chart's fixed ports are free."""
    return "127." + ".".join(str(random.randrange(1, 255)) for _ in range(3))


class Started(Case):
    def setUp(self):
        super().setUp()
        self.address = loopback()
        self.namespace = Namespace(self, self.address)
        self.token = self.namespace.data["keys"]["admin-token"]

    def render(self, values):
        return render(values | {"gateway": {"bind": self.address}})

    def start(self, workload):
        process = None
        for container in self.namespace.containers(pod_of(workload)):

            def moved(text, mounts=container.mounts):
                path = next((path for path in mounts if text.startswith(path)), None)
                return str(mounts[path]) + text.removeprefix(path) if path else text.replace(HOST, self.address)

            assert process is None or process.wait() == 0, "an init container failed"
            pod_name = workload["metadata"]["name"] + "-5d4f8c7b96-x2v9q"
            environment = {"HOME": "/home/porpoise", "TMPDIR": "/tmp", "PORPOISE_NAME": pod_name} | container.environment
            environment = {name: moved(value) for name, value in environment.items()}
            environment |= {name: os.environ[name] for name in ["PATH", "LD_LIBRARY_PATH"] if name in os.environ}
            command = (container.command or [os.environ["PORPOISE_TEST_BINARY"]]) + container.args
            process = self.spawn(list(map(moved, command)), env=environment, stdout=subprocess.DEVNULL)
        return process

    def start_gateway(self, workload, address=None):
        process = self.start(workload)
        await_probes(pod_of(workload)["containers"][0], address or self.address)
        return process

    def hold(self, client, tasks, group="default"):
        """Starts tasks that run until the returned file is made."""
        release = self.folder() / "release"
        task = {"shell": f"until [ -e {release} ]; do sleep 0.05; done", "group": group, "on_lost": "fail"}
        return client.start({f"task{number}": task for number in range(tasks)}), release

    def test_a_task_outlives_an_upgrade_of_the_gateway_and_its_worker(self):
        objects = self.render({})
        gateway = self.start_gateway(objects["StatefulSet/porpoise-gateway"])
        worker = self.start(objects["Deployment/porpoise-worker-default"])
        client = Client(f"http://{self.address}:7470", self.token)
        client.sales()

        run_id, release = self.hold(client, 1)
        until("the task to start", lambda: client("workers")[0]["running"] == 1)
        worker.terminate()
        gateway.terminate()
        self.assertEqual(gateway.wait(30), 0)
        self.start_gateway(objects["StatefulSet/porpoise-gateway"])
        until("the drain", lambda: client("workers")[0].get("limited_by") == "draining")
        release.touch()
        client.finish(run_id)
        self.assertEqual(worker.wait(30), 0)

    def test_pools_attach_over_tls_with_their_own_tokens_and_groups(self):
        odd = "销售 $(WORKER_TOKEN_0): 1"
        pools = {"odd": {"groups": [odd, "etl"]}, "gpu": {"tokenKey": "gpu"}, "team": {"tokenKey": "team", "storedToken": True}}
        objects = self.render({"tls": {"secretName": "tls"}, "hooksIngress": {"host": "example.com"}, "workers": pools})
        keys = self.namespace.data["keys"]
        keys["gpu"] = keys["worker-token"][::-1]
        client = Client(f"https://{self.address}:7470", self.token, self.namespace.certify())
        self.start_gateway(objects["StatefulSet/porpoise-gateway"])
        keys["team"] = client("token", "create", "team", "--role", "worker", "--group", "team")["token"]
        for pool in ["default", *pools]:
            self.start(objects[f"Deployment/porpoise-worker-{pool}"])
        until("the workers", lambda: len(client("workers")) == 4)
        self.assertCountEqual([sorted(it["groups"]) for it in client("workers")], [["default"], ["etl", odd], ["gpu"], ["team"]])
        client.finish(client.start({f"task{n}": {"shell": "true", "group": group} for n, group in enumerate([odd, "gpu", "team"])}))

        [hooks] = [port for port in pod_of(objects["StatefulSet/porpoise-gateway"])["containers"][0]["ports"] if port["name"] == "hooks"]
        self.assertEqual(answer(f"https://{self.address}:{hooks['containerPort']}/healthz")[0], 404)

    def test_a_pool_scales_by_its_own_queued_and_running_tasks(self):
        scaled = {"slots": 2, "autoscaling": {"enabled": True}}
        pools = {"etl": scaled | {"groups": ["e.l"]}, "etl-big": scaled | {"groups": ["eel"]}, "none": scaled, "idle": scaled}
        objects = self.render({"workers": pools, "metrics": {"prometheusUrl": "http://prometheus"}})
        self.start_gateway(objects["StatefulSet/porpoise-gateway"])
        client = Client(f"http://{self.address}:7470", self.token)
        for pool in ["etl", "etl-big"]:
            self.start(objects[f"Deployment/porpoise-worker-{pool}"])
        for group, tasks in [("e.l", 5), ("eel", 1), ("none", 4)]:
            self.hold(client, tasks, group)
        client("project", "set", "other")
        client.start({"task": {"shell": "true", "group": "none"}}, "--project", "other")
        until("the tasks to start", lambda: sum(worker["running"] for worker in client("workers")) == 3)

        viewer = client("token", "create", "metrics", "--role", "viewer", "--projects", "*")["token"]
        _, scrape = answer(f"http://{self.address}:7470/metrics", {"Authorization": f"Bearer {viewer}"})
        samples = [line.rsplit(" ", 1) for line in scrape.splitlines() if line.startswith(("porpoise_queue_depth", "porpoise_worker"))]
        # Two gateways of this install and one of another, each scraped once.
        targets = [f'namespace="{namespace}",service="porpoise",pod="{pod}"' for namespace, pod in [("data", 1), ("data", 2), ("dev", 1)]]
        series = [{"series": name.replace("{", "{" + target + ",", 1), "values": value} for name, value in samples for target in targets]
        expected = []
        for pool, demand in [("etl", 5), ("etl-big", 1), ("none", 5), ("idle", 0)]:
            self.assertNotIn("replicas", objects[f"Deployment/porpoise-worker-{pool}"]["spec"])
            trigger = objects[f"ScaledObject/porpoise-worker-{pool}"]["spec"]["triggers"][0]["metadata"]
            self.assertEqual(trigger["threshold"], "2")
            expected.append({"expr": trigger["query"], "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": demand}]})
            expected.append({"expr": trigger["query"], "eval_time": "10m", "exp_samples": []})
        tests = self.scratch / "queries.json"
        tests.write_text(json.dumps({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": expected}]}))
        run("promtool", "test", "rules", tests)

    @unittest.skipUnless(os.environ.get("PORPOISE_TEST_REQUIRE_FDB"), "NOT RUN: PORPOISE_TEST_REQUIRE_FDB is not set")
    def test_two_gateways_share_foundationdb(self):
        self.namespace.data["fdb-config"] = {"cluster-file": self.foundationdb()}
        values, other = {"foundationdb": {"configMap": "fdb-config"}}, loopback()
        objects = self.render(values)
        self.assertEqual(objects["Deployment/porpoise-gateway"]["spec"]["replicas"], 2)
        self.start_gateway(objects["Deployment/porpoise-gateway"])
        self.start_gateway(render(values | {"gateway": {"bind": other}})["Deployment/porpoise-gateway"], other)
        self.start(objects["Deployment/porpoise-worker-default"])
        Client(f"http://{other}:7470", self.token).sales()
        self.assertEqual(self.namespace.claims, {})
