#!/usr/bin/env python3
"""Cuts the power under a busy `porpoise server`, again and again, and looks for every run that it acknowledged.

The store is on an ext4 image behind a loop device. With the server suspended, a copy of the image holds what has reached
the device and nothing of the file system's cache. Each life starts from the copy that ended the one before. It needs root.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

TOKEN = secrets.token_hex(20)
CLIENTS = 8
WORKFLOW = {
    "name": "diamond",
    "params": {"note": ""},
    "tasks": {
        "a": {"noop": {}},
        "b": {"needs": ["a"], "noop": {}},
        "c": {"needs": ["a"], "noop": {}},
        "d": {"needs": ["b", "c"], "noop": {}},
    },
}


def call(link, method, path, body=None):
    link.request(method, path, body and json.dumps(body), {"Authorization": f"Bearer {TOKEN}"})
    reply = link.getresponse()
    answer = json.loads(reply.read())
    if reply.status >= 300:
        sys.exit(f"{method} {path}: {answer}")
    return answer


@contextlib.contextmanager
def serving(binary, image, folder):
    """A server on the image, and a way to connect to it. It is killed afterwards."""
    # The journal is then committed by syncs alone.
    subprocess.run(["mount", "-o", "loop,commit=300", image, folder], check=True)
    line = [binary, "server", "--json", "--data", folder / "data", "--listen", "127.0.0.1:0", "--max-load", "inf"]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "PORPOISE_TOKEN": TOKEN}
    log = folder.parent / "server.log"
    with log.open("w") as errors:
        server = subprocess.Popen([*line, "--slots", "64"], env=variables, stdout=subprocess.PIPE, stderr=errors)
    try:
        address = json.loads(server.stdout.readline() or sys.exit(f"it did not start: {log.read_text()}"))["url"]
        yield server, lambda: http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    finally:
        server.kill()
        server.wait()
        subprocess.run(["umount", folder], check=True)


def start_runs(link, chance, acknowledged):
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            note = chance.randbytes(chance.choice([4, 4, 4, 2000])).hex()
            run = call(link, "POST", "/v1/workflows/diamond/runs", {"params": {"note": note}})
            acknowledged[run["id"]] = note


def suspend(server):
    server.send_signal(signal.SIGSTOP)
    os.waitpid(server.pid, os.WUNTRACED)


def check(link, runs):
    for run, note in runs.items():
        found = call(link, "GET", f"/v1/runs/{run}?wait=30s")
        if (found["state"], found["params"]["note"]) != ("succeeded", note):
            sys.exit(f"run {run} is not as it should be: {found}")


def listed(link):
    runs, cursor = set(), ""
    while True:
        page = call(link, "GET", f"/v1/runs?limit=1000{cursor}")
        runs.update(run["id"] for run in page["items"])
        if not page["next"]:
            return runs
        cursor = f"&cursor={page['next']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--cuts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance, everything, last = random.Random(arguments.seed), set(), {}
    with tempfile.TemporaryDirectory() as scratch:
        image, copy, folder = (Path(scratch, name) for name in ("image", "copy", "disk"))
        folder.mkdir()
        image.touch()
        subprocess.run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "2G"], check=True)
        for cut in range(arguments.cuts + 1):
            with serving(arguments.binary.absolute(), image, folder) as (server, connect):
                check(connect(), last)
                everything.update(last)
                if cut == arguments.cuts:
                    missing = everything - listed(connect())
                    print(f"{cut} cuts, {len(everything)} runs acknowledged, {len(missing)} missing")
                    sys.exit(bool(missing) or not everything)
                call(connect(), "PUT", "/v1/workflows/diamond", WORKFLOW)
                last = {}
                loads = [(connect(), random.Random(chance.random()), last) for _ in range(CLIENTS)]
                clients = [threading.Thread(target=start_runs, args=load, daemon=True) for load in loads]
                for client in clients:
                    client.start()
                time.sleep(chance.uniform(0.05, 0.8))
                suspend(server)
                subprocess.run(["cp", "--sparse=always", image, copy], check=True)
            # Answers that were sent before the cut count, whenever they are read.
            for client in clients:
                client.join()
            copy.replace(image)


if __name__ == "__main__":
    main()
