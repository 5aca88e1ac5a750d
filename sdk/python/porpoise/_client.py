"""Starting runs and following them."""

from __future__ import annotations

import codecs
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NoReturn

from porpoise import _artifacts
from porpoise._gateway import ClientError, Gateway, Unreachable
from porpoise._results import to_json
from porpoise._values import MARK, Node, decode
from porpoise._workflow import Workflow

# Less than proxies commonly let a connection idle.
_WAIT_SECONDS = 30
_MAX_OUTAGE_SECONDS = 60
_RETRY_SECONDS = 0.25
_PASSING = (429, 502, 503, 504)


class RunFailed(ClientError):
    """A run has ended without success."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"the run {run.id} of {run.workflow} ended as {run.state}: {run.reason}")
        self.run = run


class Client:
    """A client of one gateway.

    What is not given comes from PORPOISE_URL, PORPOISE_TOKEN, PORPOISE_PROJECT, PORPOISE_DATA and
    PORPOISE_CA_CERT. With no token, it uses the gateway that you are running on this machine. With no project,
    it starts the workflows of `default`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        project: str | None = None,
        data: str | os.PathLike[str] | None = None,
        ca_cert: str | os.PathLike[str] | None = None,
    ) -> None:
        data, ca_cert = data or os.environ.get("PORPOISE_DATA"), ca_cert or os.environ.get("PORPOISE_CA_CERT")
        self.project = project or os.environ.get("PORPOISE_PROJECT") or None
        self._gateway = Gateway(
            url or os.environ.get("PORPOISE_URL") or None,
            token or os.environ.get("PORPOISE_TOKEN"),
            Path(data) if data else None,
            Path(ca_cert) if ca_cert else None,
            self.project,
        )
        self.url = self._gateway.url

    def start(
        self,
        workflow: Workflow[...] | str,
        params: Mapping[str, object] | None = None,
        *,
        time: datetime | str | None = None,
        priority: str | None = None,
        skip: Sequence[str] = (),
        idempotency_key: str | None = None,
    ) -> Run:
        """Starts a run of a workflow that has been applied. `time` is its logical time, with a zone."""
        name = workflow if isinstance(workflow, str) else workflow.name
        given = {"params": params or {}, "time": time, "priority": priority, "skip": skip}
        body = to_json(given, lambda it: os.fspath(it) if isinstance(it, os.PathLike) else None, _not_json)
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return Run(self._gateway, self._gateway.json("POST", ["workflows", name, "runs"], body=body, headers=headers))

    def run(self, id: str) -> Run:
        """A run that has been started."""
        return Run(self._gateway, self._gateway.json("GET", ["runs", id]))


def _not_json(value: object) -> NoReturn:
    raise TypeError(f"a run is started with JSON, which cannot hold {value!r}")


class Run:
    """A run as it was last seen. `body` is all that the HTTP API says of it."""

    def __init__(self, gateway: Gateway, body: dict[str, Any]) -> None:
        self._gateway = gateway
        self.id: str = body["id"]
        self.workflow: str = body["workflow"]
        self.url: str = body["url"]
        self._update(body)

    def _update(self, body: dict[str, Any]) -> Run:
        self.body = body
        self.state: str = body["state"]
        self.reason: str | None = body["reason"]
        return self

    def __repr__(self) -> str:
        return f"<run {self.id} of {self.workflow}: {self.state}>"

    def refresh(self) -> Run:
        return self._update(self._gateway.json("GET", ["runs", self.id]))

    def wait(self, timeout: float | None = None, *, check: bool = True) -> Run:
        """Waits for the end, through outages of up to a minute.

        It raises `TimeoutError` after `timeout` seconds, and with `check`, `RunFailed` unless the run succeeded.
        """
        began = answered = monotonic()
        while True:
            left = _WAIT_SECONDS if timeout is None else min(_WAIT_SECONDS, began + timeout - monotonic())
            query = {"wait": f"{max(1, round(left * 1000))}ms"}
            try:
                self._update(self._gateway.json("GET", ["runs", self.id], query, seconds=max(left, 0) + 10))
                answered = monotonic()
            except ClientError as error:
                is_outage = isinstance(error, Unreachable) or error.status in _PASSING
                if not is_outage or monotonic() - answered > _MAX_OUTAGE_SECONDS:
                    raise
                sleep(_RETRY_SECONDS)
            if self.body["ended_at"]:
                break
            if timeout is not None and monotonic() - began >= timeout:
                raise TimeoutError(f"the run {self.id} is still {self.state} after {timeout} s")
        if check and self.state != "succeeded":
            raise RunFailed(self)
        return self

    def cancel(self) -> Run:
        """Asks for the run to be stopped. It has ended once its processes are gone."""
        return self._update(self._gateway.json("POST", ["runs", self.id, "cancel"]))

    def tasks(self) -> list[dict[str, Any]]:
        """Its tasks as the HTTP API gives them, each followed by its items."""
        tasks: list[dict[str, Any]] = []
        cursor = None
        while True:
            page = self._gateway.json("GET", ["runs", self.id, "tasks"], {"limit": 1000, "cursor": cursor})
            tasks += page["items"]
            if (cursor := page["next"]) is None:
                return tasks

    def result(self, task: str, *, unpickle: bool = False) -> Any:
        """What a function returned, or the outputs of another type of task. For a map, a list of those.

        Unpickling runs code of the workflow's choosing, so a value that needs it is refused without `unpickle`.
        """
        found = self._gateway.json("GET", ["runs", self.id, "tasks", task])
        if found["state"] != "succeeded":
            why = f": {found['reason']}" if found["reason"] else ""
            raise ClientError(f"the task {task} has no result, since it is {found['state']}{why}")

        def value(of: dict[str, Any]) -> Any:
            if of["type"] != "function" and not (of["type"] == "group" and "result" in of["outputs"]):
                return of["outputs"]
            return decode(of["outputs"].get("result"), lambda stored: self._load(stored, unpickle))

        # Of a map, the API gives only the number of its items.
        if found["worker"] or list(found["outputs"]) != ["count"]:
            return value(found)
        return [value(it) for it in self.tasks() if it["name"].startswith(f"{found['name']}[")]

    def _load(self, stored: Node, unpickle: bool) -> object:
        kind = stored[MARK]
        if kind not in ("json", "bytes", "file") and not unpickle:
            advice = "if you trust the workflow, pass `unpickle=True`"
            raise ClientError(f"the result holds a pickled {stored.get('type', 'value')}; {advice}")
        with tempfile.NamedTemporaryFile() as file:
            with self._gateway.open("GET", ["blobs", stored["$artifact"]]) as response:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise ConnectionError("the download was cut short")
            file.flush()
            if kind == "json":
                return decode(json.loads(Path(file.name).read_bytes()), lambda it: self._load(it, unpickle))
            return _artifacts.load(kind, stored, Path(file.name), None)

    def logs(self, task: str, attempt: int | None = None) -> str:
        """What a task has printed so far, in its latest attempt by default."""
        with self._gateway.open("GET", ["runs", self.id, "tasks", task, "logs"], {"attempt": attempt}) as response:
            return response.read().decode(errors="replace")

    def follow(self, task: str) -> Iterator[str]:
        """A task's log, piece by piece as it is written, until the task ends."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        path = ["runs", self.id, "tasks", task, "logs"]
        with self._gateway.open("GET", path, {"follow": "true"}, seconds=None) as response:
            while chunk := response.read1():
                yield decoder.decode(chunk)
