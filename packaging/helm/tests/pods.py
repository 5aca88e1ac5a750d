"""Does a kubelet's part for a rendered pod: works out its variables, fills its volumes and asks its probes."""

import base64
import re
import secrets
import ssl
import urllib.request
from dataclasses import dataclass

from common import HOST, run, until


@dataclass
class Container:
    command: list | None
    args: list
    environment: dict
    # Folders by the paths that they are mounted at.
    mounts: dict
    spec: dict


class Namespace:
    """The Secrets, ConfigMaps and claims that pods refer to."""

    def __init__(self, case, address):
        self.case, self.address, self.claims = case, address, {}
        keys = {"admin-token": secrets.token_hex(), "worker-token": secrets.token_hex()}
        self.data = {"keys": keys | {"secret-key": base64.b64encode(secrets.token_bytes()).decode()}}

    def certify(self):
        """Makes the Secret `tls`, and returns the certificate's file."""
        folder = self.case.folder()
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "tls.key", "-out", "tls.crt", "-subj", "/CN=test",
            "-addext", f"subjectAltName=DNS:{HOST},IP:{self.address}", cwd=folder)
        self.data["tls"] = {file.name: file.read_text() for file in folder.iterdir()} | {"ca.crt": (folder / "tls.crt").read_text()}
        return folder / "tls.crt"

    def environment(self, container):
        found = {}
        for variable in container.get("env", []):
            if "valueFrom" in variable:
                source = variable["valueFrom"]["secretKeyRef"]
                found[variable["name"]] = self.data[source["name"]][source["key"]]
            else:
                found[variable["name"]] = re.sub(
                    r"\$\$|\$\((.*?)\)", lambda it: "$" if it[0] == "$$" else found.get(it[1], it[0]), variable["value"]
                )
        return found

    def volume(self, volume):
        folder = self.case.folder()
        if claim := volume.get("persistentVolumeClaim"):
            (folder / "lost+found").mkdir()
            return self.claims.setdefault(claim["claimName"], folder)
        if source := volume.get("secret") or volume.get("configMap"):
            data = self.data[source.get("secretName") or source["name"]]
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                (folder / item["path"]).write_text(data[item["key"]])
        return folder

    def containers(self, pod):
        """Those of a new pod, in the order of their starts."""
        volumes = {volume["name"]: self.volume(volume) for volume in pod["volumes"]}
        for spec in pod.get("initContainers", []) + pod["containers"]:
            mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in spec["volumeMounts"]}
            yield Container(spec.get("command"), spec.get("args", []), self.environment(spec), mounts, spec)


def answer(url, headers=None):
    """The status and the body, or None. As for a kubelet, any certificate will do."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(urllib.request.Request(url, headers=headers or {}), timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, ""
    except OSError:
        return None


def await_probes(container, address):
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        request = container[probe]["httpGet"]
        url = f"{request['scheme'].lower()}://{address}:{ports[request['port']]}{request['path']}"
        assert until(url, lambda url=url: answer(url))[0] == 200


def pod_of(workload):
    return workload["spec"]["template"]["spec"]
