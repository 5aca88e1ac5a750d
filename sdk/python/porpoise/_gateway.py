"""Finding a gateway as the `porpoise` command does, and sending it requests."""

from __future__ import annotations

import fcntl
import json
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

_DEFAULT_URL = "http://127.0.0.1:7470"
_CONNECT_SECONDS = 10
_REQUEST_SECONDS = 120


class ClientError(Exception):
    """A gateway cannot be found or reached, or has refused. `status` and `code` are those of a refusal."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Unreachable(ClientError):
    """No whole answer came, so the request may or may not have taken effect."""


class Gateway:
    """It uses no proxy and follows no redirect, so the token goes to its URL and nowhere else."""

    def __init__(
        self, url: str | None, token: str | None, data: Path | None, ca_cert: Path | None, project: str | None
    ) -> None:
        self._project = project
        self.url, self._token = _target(url and _checked(url), token, data)
        if not (self._token.isascii() and self._token.isprintable()):
            raise ClientError("the token is malformed")
        self._parts = urlsplit(self.url)
        try:
            self._tls = ssl.create_default_context(cafile=ca_cert) if self._parts.scheme == "https" else None
        except OSError as error:
            raise ClientError(f"cannot read the certificates in {ca_cert}: {error}") from None

    @contextmanager
    def open(
        self,
        method: str,
        path: list[str],
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = _REQUEST_SECONDS,
    ) -> Iterator[HTTPResponse]:
        """The answer to a request for `/v1/` and these segments. Any but a success is an error."""
        target = "/".join([f"{self._parts.path}/v1", *(quote(segment, safe="") for segment in path)])
        query = {**(query or {}), "project": self._project}
        if given := {name: value for name, value in query.items() if value is not None}:
            target += "?" + urlencode(given)
        headers = {**(headers or {}), "Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        # A run that is started from a traced job, or from a task, joins that trace.
        headers.update((name, os.environ[name]) for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ)
        content = None if body is None else json.dumps(body).encode()
        connection = (
            HTTPSConnection(self._parts.netloc, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(self._parts.netloc, timeout=_CONNECT_SECONDS)
        )
        try:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(seconds)
                connection.request(method, target, content, headers)
                with connection.getresponse() as response:
                    if response.status >= 300:
                        raise self._refusal(response)
                    yield response
        except (OSError, HTTPException) as error:
            raise Unreachable(f"no answer from {self.url}: {error}") from None

    def json(self, method: str, path: list[str], query: Mapping[str, object] | None = None, **more: Any) -> Any:
        with self.open(method, path, query, **more) as response:
            content = response.read()
        try:
            return json.loads(content)
        except ValueError:
            raise ClientError(f"the answer of {self.url} is not JSON; is that a gateway?") from None

    def _refusal(self, response: HTTPResponse) -> ClientError:
        with suppress(ValueError, LookupError, TypeError):
            problem = json.loads(response.read(1 << 20))
            return ClientError(problem["detail"], response.status, problem["code"])
        redirect = ", and redirects are not followed" if response.status < 400 else ""
        return ClientError(f"{self.url} answered {response.status} {response.reason}{redirect}", response.status)


def _checked(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_base = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.netloc)
        if parts.scheme in ("http", "https") and is_base:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path}".rstrip("/")
    raise ClientError("the gateway's URL must be http://HOST:PORT or https://HOST:PORT")


def _target(url: str | None, token: str | None, data: Path | None) -> tuple[str, str]:
    if token and (url or not data):
        return url or _DEFAULT_URL, token
    running = [(folder, address) for folder in ([data] if data else _folders()) if (address := _address(folder))]
    if data and not running:
        raise ClientError(f"no gateway is running on {data}")
    # A kept token goes only to its own gateway.
    running = [(folder, address) for folder, address in running if url in (None, address["url"])]
    if len(running) > 1:
        each = ", ".join(f"{address['url']} on {folder}" for folder, address in running)
        raise ClientError(f"several gateways are running ({each}): choose one with `url` or `data`")
    if not running and url:
        raise ClientError(f"no token for {url}: give `token`, or set PORPOISE_TOKEN")
    if not running:
        advice = "start one with `porpoise server`, or set PORPOISE_URL and PORPOISE_TOKEN"
        raise ClientError(f"no gateway of yours is running on this machine: {advice}")
    folder, address = running[0]
    if not token and not address["keeps_token"]:
        raise ClientError(f"the gateway at {address['url']} was given its token: set PORPOISE_TOKEN here too")
    try:
        return address["url"], token or (folder / "admin-token").read_text().strip()
    except OSError as error:
        raise ClientError(f"cannot read the gateway's token: {error}") from None


def _folders() -> list[Path]:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    links = (state if state.is_absolute() else Path.home() / ".local/state") / "porpoise/gateways"
    return sorted(link.resolve() for link in links.glob("*"))


def _address(data: Path) -> Any:
    """What a gateway has announced, if it is alive: it holds a lock on the file for as long as it is."""
    with suppress(OSError, ValueError), (data / "address.json").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return json.load(file)
    return None
