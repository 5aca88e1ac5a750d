"""What the chart makes of its values, and which it refuses."""

import os

from common import CHART, Case, render, run
from pods import Namespace, pod_of

AWKWARD = ['a: "b" #c', "{{ .Release.Name }}", "$(PORPOISE_TOKEN) $$ $", "one\n---\ntwo\n", "<no value>", "007", "no", "", "销售\\d"]


class Rendering(Case):
    def environment(self, workload):
        return Namespace(self, None).environment(pod_of(workload)["containers"][0])

    def test_the_default_tag_is_the_binarys_version(self):
        version = run(os.environ["PORPOISE_TEST_BINARY"], "--version").split()[1]
        self.assertEqual(pod_of(render({})["StatefulSet/porpoise-gateway"])["containers"][0]["image"], f"porpoise:{version}")

    def test_text_stays_text(self):
        texts = {f"TEXT_{number}": text for number, text in enumerate(AWKWARD)}
        part = {"env": texts | {"NUMBER": 10_000_000, "SWITCH": False}, "podAnnotations": texts}
        objects = render({"gateway": part, "workers": {"default": part}, "ingress": {"host": "example.com", "annotations": texts}})
        for name in ["StatefulSet/porpoise-gateway", "Deployment/porpoise-worker-default"]:
            self.assertLessEqual((texts | {"NUMBER": "10000000", "SWITCH": "false"}).items(), self.environment(objects[name]).items())
            self.assertEqual(objects[name]["spec"]["template"]["metadata"]["annotations"], texts)
        self.assertEqual(objects["Ingress/porpoise"]["metadata"]["annotations"], texts)

    def test_a_pool_changes_its_own_defaults_even_to_nothing(self):
        idle = {"replicas": 0, "drainSeconds": 0, "env": {"PORPOISE_LEASE": None}, "image": {"repository": "other", "tag": "1"}}
        objects = render({"workers": {"default": None, "idle": idle, "long": {"drainSeconds": 2_000_000, "killSeconds": 100}}})
        self.assertNotIn("Deployment/porpoise-worker-default", objects)
        idle, long = objects["Deployment/porpoise-worker-idle"], objects["Deployment/porpoise-worker-long"]
        self.assertEqual((idle["spec"]["replicas"], long["spec"]["replicas"]), (0, 1))
        self.assertEqual(pod_of(idle)["containers"][0]["image"], "other:1")
        self.assertNotIn("PORPOISE_LEASE", self.environment(idle))
        self.assertIn("PORPOISE_LEASE", self.environment(long))
        self.assertEqual([self.environment(it)["PORPOISE_DRAIN_GRACE"] for it in [idle, long]], ["0s", "2000000s"])
        self.assertGreater(pod_of(long)["terminationGracePeriodSeconds"], 2_000_100)

    def test_a_worker_gets_no_secret_but_its_token(self):
        namespace = Namespace(self, "127.0.0.1")
        namespace.certify()
        pod = pod_of(render({"tls": {"secretName": "tls"}})["Deployment/porpoise-worker-default"])
        [worker] = namespace.containers(pod)
        given = str(worker.environment) + "".join(file.read_text() for folder in worker.mounts.values() for file in folder.iterdir())
        secrets = namespace.data["keys"] | {"tls.key": namespace.data["tls"]["tls.key"]}
        self.assertEqual([name for name, value in secrets.items() if value in given], ["worker-token"])
        self.assertEqual((pod["automountServiceAccountToken"], pod["enableServiceLinks"]), (False, False))

    def test_bad_values_are_refused_by_name(self):
        scaled = {"autoscaling": {"enabled": True}}
        for values, message in [
            ({"gateway": {"replica": 2}}, "'replica' not allowed"),
            ({"gateway": {"replicas": 2}}, "only one gateway can use the embedded store"),
            ({"gateway": {"env": {"PORPOISE_TOKEN": "x"}}}, "gateway.env cannot set PORPOISE_TOKEN: use secretName"),
            ({"gateway": {"env": {"A": {"secret": "x"}}}}, "/gateway/env/A"),
            ({"workerDefaults": {"env": {"PORPOISE_DRAIN_GRACE": "2h"}}}, "use drainSeconds"),
            ({"workers": {"Big": {}}}, "'Big' does not match"),
            ({"workers": {"a": {"slots": 0}}}, "/workers/a/slots"),
            ({"workers": {"a": {"drainSeconds": "1h"}}}, "/workers/a/drainSeconds"),
            ({"workers": {"a": {"groups": ["b;c"]}}}, "/workers/a/groups/0"),
            ({"workers": {"a": {"tokenKey": "admin-token"}}}, "a pool needs a token of its own"),
            ({"workers": {"a": {"envFrom": [{"secretRef": {"name": "keys"}}]}}}, "would give workers the admin token"),
            ({"workers": {"a": scaled}}, "needs metrics.prometheusUrl"),
            ({"workers": {"a" * 31: scaled}}, "at most 46 characters"),
            ({"workers": {"a": {"autoscaling": {"enabled": True, "minReplicas": 11}}}}, "is over its maxReplicas"),
            ({"workers": {"a": {"image": {"repository": "porpoise:1"}}}}, "/workers/a/image/repository"),
            ({"ingress": {"host": "https://example.com"}}, "/ingress/host"),
            ({"persistence": {"size": "20GB"}}, "/persistence/size"),
            ({"fullnameOverride": "a" * 45}, "set fullnameOverride"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(AssertionError, f"(?s)Error: .*{message}"):
                render(values)

    def test_the_required_values_are_asked_for(self):
        for given, wanted in [("secretName=keys", "set image.repository"), ("image.repository=porpoise", "set secretName")]:
            with self.subTest(wanted), self.assertRaisesRegex(AssertionError, f"Error: .*{wanted}"):
                run("helm", "template", "porpoise", CHART, "--set", given)
