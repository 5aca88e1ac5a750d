"""Runs the image `porpoise` under runc, as an engine would: with no capability, under a seccomp filter, on a read-only root."""

import functools
import json
import secrets
import subprocess
from pathlib import Path

from common import HOST, run


@functools.cache
def image():
    """Its files and its settings."""
    root = run("buildah", "mount", run("buildah", "from", "--pull-never", "porpoise").strip()).strip()
    return Path(root), json.loads(run("buildah", "inspect", "--type", "image", "porpoise"))["OCIv1"]["config"]


def seccomp():
    """The default filter of Podman and CRI-O, as it is for a container without capabilities."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    rules = [rule for rule in profile["syscalls"] if not (rule.get("includes") or {}).get("caps")]
    return {"defaultAction": profile["defaultAction"], "defaultErrnoRet": profile["defaultErrnoRet"], "syscalls": rules}


class Running:
    def __init__(self, case, args, environment, mounts, command=None, user=None, memory=None):
        root, settings = image()
        bundle, self.name = case.folder(), f"porpoise-test-{secrets.token_hex(4)}"
        self.runc = ["runc", "--root", bundle / "state"]
        (bundle / "hosts").write_text(f"127.0.0.1 localhost gateway {HOST}\n")
        run("runc", "spec", cwd=bundle)
        spec = json.loads((bundle / "config.json").read_text())
        variables = dict(pair.split("=", 1) for pair in settings["Env"]) | environment
        spec["root"] = {"path": str(root), "readonly": True}
        spec["hostname"] = self.name
        spec["process"] = {
            "args": (command or settings["Entrypoint"]) + (args or ([] if command else settings["Cmd"])),
            "env": [f"{name}={value}" for name, value in variables.items()],
            "user": dict(zip(["uid", "gid"], user or map(int, settings["User"].split(":")), strict=True)),
            "cwd": settings["WorkingDir"],
            "capabilities": {},
            "noNewPrivileges": True,
        }
        for path, source in (mounts | {"/etc/hosts": bundle / "hosts"}).items():
            spec["mounts"].append({"destination": path, "source": str(source), "type": "bind", "options": ["rbind"]})
        spec["linux"]["namespaces"] = [it for it in spec["linux"]["namespaces"] if it["type"] != "network"]
        spec["linux"]["seccomp"] = seccomp()
        spec["linux"]["resources"] |= {"memory": {"limit": memory}} if memory else {}
        (bundle / "config.json").write_text(json.dumps(spec))

        self.log = bundle / "log"
        with self.log.open("w") as log:
            self.process = case.spawn([*self.runc, "run", "--bundle", bundle, self.name], stdout=log, stderr=log)
        case.addCleanup(subprocess.run, [*self.runc, "delete", "--force", self.name], check=False, capture_output=True)

    def execute(self, *command):
        return run(*self.runc, "exec", self.name, *command)

    def stop(self):
        run(*self.runc, "kill", self.name, "TERM")

    def finish(self):
        assert self.process.wait(60) == 0, self.log.read_text()
        return self.log.read_text()
