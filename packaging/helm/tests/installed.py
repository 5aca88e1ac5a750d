"""Installs the chart against Kubernetes' own API server and controllers. There is no kubelet, so the tests report for the pods."""

import json
import os
import secrets
import subprocess
import time
import unittest

from common import CHART, REQUIRED, Case, free_port, run, until
from pods import answer

GATEWAY = "app.kubernetes.io/component=gateway"
EVERYTHING = {
    "foundationdb": {"configMap": "fdb-config"},
    "tls": {"secretName": "tls"},
    "imagePullSecrets": [{"name": "registry"}],
    "ingress": {"host": "porpoise.example.com", "className": "inner", "tlsSecretName": "public", "annotations": {"a": "b"}},
    "hooksIngress": {"host": "hooks.example.com"},
    "gateway": {"env": {"PORPOISE_OIDC_CLIENT_SECRET": {"secretKeyRef": {"name": "oidc", "key": "secret"}}}},
    "workers": {
        "gpu": {
            "resources": {"limits": {"nvidia.com/gpu": 1}},
            "nodeSelector": {"kind": "gpu"},
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "envFrom": [{"configMapRef": {"name": "proxy"}}],
            "volumes": [{"name": "work", "emptyDir": {"sizeLimit": "100Gi"}}],
            "volumeMounts": [{"name": "work", "mountPath": "/tmp"}],
            "podLabels": {"team": "models"},
        }
    },
}


class Installed(Case):
    def setUp(self):
        super().setUp()
        token, port, etcd, peer = secrets.token_hex(), free_port(), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (self.scratch / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", self.scratch / "accounts.key", "2048")
        url, quiet = f"https://127.0.0.1:{port}", {"cwd": self.scratch, "stderr": subprocess.DEVNULL}
        self.spawn(["etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer], **quiet)
        self.spawn(
            f"kube-apiserver --etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} "
            f"--endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv --service-account-issuer {url} "
            "--service-account-key-file accounts.key --service-account-signing-key-file accounts.key "
            "--authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24".split(),
            **quiet,
        )
        until("the API server", lambda: answer(f"{url}/readyz") == (200, "ok"), 180)

        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.scratch), "KUBECONFIG": str(self.scratch / "config")}
        self.kubectl("config", "set-cluster", "test", "--server", url, "--certificate-authority", self.scratch / "apiserver.crt")
        self.kubectl("config", "set-credentials", "test", "--token", token)
        self.kubectl("config", "set-context", "test", "--cluster", "test", "--user", "test", "--namespace", "data")
        self.kubectl("config", "use-context", "test")
        self.spawn(["kube-controller-manager", "--kubeconfig", "config", "--secure-port", "0", "--leader-elect=false"], **quiet)
        self.create({"kind": "Node", "metadata": {"name": "node"}})
        self.kubectl("create", "namespace", "data")
        # No pod is made here unless it passes.
        self.kubectl("label", "namespace", "data", "pod-security.kubernetes.io/enforce=restricted")

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.environment, **options)

    def create(self, it):
        self.kubectl("create", "--filename", "-", input=json.dumps({"apiVersion": "v1"} | it))

    def helm(self, *arguments, **options):
        return run("helm", *arguments, env=self.environment, **options)

    def install(self, values):
        self.helm("upgrade", "--install", "porpoise", CHART, *REQUIRED, "--values", "-", input=json.dumps(values))
        self.kubectl("apply", "--dry-run=server", "--validate=strict", "--filename", "-", input=self.helm("get", "manifest", "porpoise"))

    def get(self, kind, selector="app.kubernetes.io/instance=porpoise"):
        return json.loads(self.kubectl("get", kind, "--selector", selector, "--output", "json"))["items"]

    def uids(self, kind):
        return {it["metadata"]["uid"] for it in self.get(kind)}

    def gateway_tags(self):
        return [pod["spec"]["containers"][0]["image"].split(":")[1] for pod in self.get("pods", GATEWAY)]

    def report_stopped(self):
        for pod in self.get("pods"):
            if "deletionTimestamp" in pod["metadata"]:
                self.kubectl("delete", "pod", pod["metadata"]["name"], "--force", "--ignore-not-found")

    def report_ready(self, pod, address):
        self.create({"kind": "Binding", "metadata": {"name": pod}, "target": {"kind": "Node", "name": "node"}})
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": [{"type": "Ready", "status": "True"}]}
        self.kubectl("patch", "pod", pod, "--subresource", "status", "--type", "merge", "--patch", json.dumps({"status": status}))

    def endpoints(self, service):
        slices = self.get("endpointslices", f"kubernetes.io/service-name={service}")
        return [(end["addresses"][0], port["port"]) for it in slices for end in it["endpoints"] or [] for port in it["ports"]]

    def test_a_release_from_its_install_to_its_removal(self):
        self.install({"image": {"tag": "1"}})
        until("a gateway and a worker", lambda: len(self.get("pods")) == 2)
        pods, claim = self.uids("pods"), self.uids("pvc")
        self.assertEqual(len(claim), 1)
        for number, pod in enumerate(self.get("pods"), 1):
            self.report_ready(pod["metadata"]["name"], f"192.0.2.{number}")
        until("the Service to lead to the gateway alone", lambda: self.endpoints("porpoise") == [("192.0.2.1", 7470)])

        self.install({"image": {"tag": "1"}, "workers": {"default": {"replicas": 2}}})
        until("a second worker", lambda: len(self.get("pods")) == 3)
        self.assertLess(pods, self.uids("pods"), "scaling replaced a pod")

        self.install({"image": {"tag": "2"}})
        until("the old gateway to be told to stop", lambda: "deletionTimestamp" in self.get("pods", GATEWAY)[0]["metadata"])
        time.sleep(3)
        self.assertEqual(self.gateway_tags(), ["1"])
        self.report_stopped()
        until("the new gateway", lambda: self.gateway_tags() == ["2"])

        # That one never becomes ready.
        self.helm("rollback", "porpoise")
        until("the old release's gateway", lambda: self.gateway_tags() == ["1"])

        self.helm("uninstall", "porpoise")
        until("the pods to go", lambda: self.report_stopped() or not self.get("pods"))
        self.install({})
        self.assertEqual(self.uids("pvc"), claim)
        self.assertNotIn("deletionTimestamp", self.get("pvc")[0]["metadata"])

    def test_an_upgrade_to_foundationdb_with_every_option(self):
        self.install({})
        self.install(EVERYTHING)
        until("two gateways", lambda: [len(pod["spec"].get("initContainers", [])) for pod in self.get("pods", GATEWAY)] == [1, 1])
        until("the new pool's worker", lambda: self.get("pods", "porpoise/pool=gpu,team=models"))
        until("the budget to find them", lambda: self.get("pdb")[0]["status"]["expectedPods"] == 2)
        self.report_ready(self.get("pods", GATEWAY)[0]["metadata"]["name"], "192.0.2.1")
        backends = [it["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"] for it in self.get("ingresses")]
        for backend, port in zip(backends, [7470, 7471], strict=True):
            until(backend, lambda backend=backend, port=port: self.endpoints(backend["name"]) == [("192.0.2.1", port)])
        self.assertEqual(len(self.get("pvc")), 1)

    @unittest.skipUnless(os.environ.get("CRDS"), "NOT RUN: CRDS is not set")
    def test_an_upgrade_keeps_the_size_that_an_autoscaler_has_set(self):
        self.kubectl("create", "--filename", os.environ["CRDS"])
        self.kubectl("wait", "--for", "condition=Established", "crd", "--all")
        values = {
            "tls": {"secretName": "tls"},
            "metrics": {"prometheusUrl": "http://prometheus:9090", "serviceMonitor": {"enabled": True, "labels": {"release": "a"}}},
            "workers": {"default": {"autoscaling": {"enabled": True, "minReplicas": 0}}},
        }
        self.install(values)
        [scaled], [monitor] = self.get("scaledobjects"), self.get("servicemonitors")
        self.assertTrue(self.get("services", ",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))))
        self.kubectl("scale", "deployment", scaled["spec"]["scaleTargetRef"]["name"], "--replicas", "5")
        self.install(values | {"image": {"tag": "2"}})
        self.assertEqual(self.get("deployments")[0]["spec"]["replicas"], 5)
