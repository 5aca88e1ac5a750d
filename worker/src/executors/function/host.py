"""Imports one module and calls its functions, one at a time, for a Porpoise worker.

It needs only the standard library of Python 3.8. The messages are described in the worker's `supervisor/channel.rs`.
"""

# ruff: noqa: E402
from __future__ import annotations

import os
import sys

FILES = os.environ["PORPOISE_FILES"]
# One of the workflow's files may have the name of a standard module that is needed here.
sys.path[:] = [entry for entry in sys.path if entry not in (FILES, os.path.dirname(__file__))]

import _signal  # `signal` wraps it in enums, which cost more than the calls.
import _thread
import contextvars
import faulthandler
import json
import resource
import threading
import traceback
from importlib.machinery import SourceFileLoader

sys.path.insert(0, FILES)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import ThreadPoolExecutor
    from typing import Any, Iterator

READY, STALE, LAST, SUCCEEDED, FAILED = b"Y", b"S", b"L", b"O", b"F"
MAX_OUTPUTS_BYTES = 1 << 20
MAX_DEPTH = 64
PER_ATTEMPT = frozenset([b"PORPOISE_RUN_ID", b"PORPOISE_TASK", b"PORPOISE_ATTEMPT", b"TRACEPARENT", b"TRACESTATE"])
SIGNALS = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGALRM, _signal.SIGCHLD, _signal.SIGPIPE)

decode = json.JSONDecoder().raw_decode
encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Refusal(Exception):
    """Fails the call with its text alone, since the user's code raised nothing."""


class Channel:
    """The socket to the supervisor, moved away from standard input."""

    def __init__(self) -> None:
        self.fd = os.dup(0)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.register_at_fork(after_in_child=self.leave)

    def leave(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    def receive(self) -> bytes | None:
        parts = [os.read(self.fd, 16384)]
        missing = int.from_bytes(parts[0][:4], "little") + 4 - len(parts[0])
        while missing and parts[-1]:
            parts.append(os.read(self.fd, missing))
            missing -= len(parts[-1])
        return None if missing else b"".join(parts)[4:]

    def send(self, message: bytes) -> None:
        if self.fd < 0:
            # A forked copy of this process has returned from the function too.
            os._exit(0)
        data = len(message).to_bytes(4, "little") + message
        while data:
            data = data[os.write(self.fd, data) :]


class Variables:
    """Gives each call its own environment, and remembers what the import made of the first call's."""

    def __init__(self) -> None:
        # The mapping behind `os.environ` and `os.environb`. Going through them would cost more than the rest of a call.
        self.live: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self.base = dict(self.live)
        self.given: dict[bytes, bytes] = {}
        self.changed: set[bytes] = set()
        self.set_at_import: set[bytes] = set()
        self.given_at_import: dict[bytes, bytes] = {}
        self.read_at_import: set[bytes] = set()
        self.listed_at_import = False
        self.putenv, self.unsetenv = os.putenv, os.unsetenv

        def putenv(name: Any, value: Any) -> None:
            self.putenv(name, value)
            self.changed.add(os.fsencode(name))

        def unsetenv(name: Any) -> None:
            self.unsetenv(name)
            self.changed.add(os.fsencode(name))

        os.putenv, os.unsetenv = putenv, unsetenv

    def apply(self, given: dict[bytes, bytes]) -> None:
        live = self.live
        for name in self.set_at_import:
            given.pop(name, None)
        if self.changed or self.given.keys() != given.keys():
            for name in self.changed | (self.given.keys() - given.keys()):
                if name in self.base:
                    self.putenv(name, self.base[name])
                    live[name] = self.base[name]
                else:
                    self.unsetenv(name)
                    live.pop(name, None)
            self.changed.clear()
        for name, value in given.items():
            if live.get(name) != value:
                self.putenv(name, value)
                live[name] = value
        self.given = given

    def load(self, module: str) -> Any:
        """Imports a module, and notes which variables it looks at."""
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def noting_get(environ: Any, name: Any) -> Any:
            key = environ.encodekey(name)
            # Libraries copy the whole environment for a child process, with no thought of these.
            if not self.listed_at_import or (key not in PER_ATTEMPT and key != b"PORPOISE_INPUT"):
                self.read_at_import.add(key)
            return get(environ, name)

        def noting_iterate(environ: Any) -> Iterator[Any]:
            self.listed_at_import = True
            yield from iterate(environ)

        self.given_at_import = self.given
        kind.__getitem__, kind.__iter__ = noting_get, noting_iterate
        try:
            # Unlike `importlib`, it leaves its own frames out of a traceback.
            __import__(module)
        finally:
            kind.__getitem__, kind.__iter__ = get, iterate
        for name in self.changed:
            self.base.pop(name, None)
        self.base.update((name, self.live[name]) for name in self.changed & self.live.keys())
        self.set_at_import, self.changed = self.changed, set()
        self.given = {name: value for name, value in self.given.items() if name not in self.set_at_import}
        return sys.modules[module]

    def fit_import(self, given: dict[bytes, bytes]) -> bool:
        """Whether the import would have seen the same with these."""
        if self.listed_at_import and lasting(self.given_at_import) != lasting(given):
            return False
        # A large import reads hundreds, and only those that a call sets can differ.
        names = self.read_at_import.intersection([*given, *self.given_at_import])
        return all(given.get(name) == self.given_at_import.get(name) for name in names)


def lasting(variables: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {name: value for name, value in variables.items() if name not in PER_ATTEMPT}


class Baseline:
    """The state of the process after the import. What a call changes of it is put back, or else ends the process."""

    def __init__(self) -> None:
        self.path = list(sys.path)
        self.streams = (sys.stdin, sys.stdout, sys.stderr)
        self.log = os.dup(1), os.dup(2)
        self.handlers = list(map(_signal.getsignal, SIGNALS))
        self.threads = set(threading.enumerate())
        self.thread_count = _thread._count()
        self.umask = os.umask(0o077)
        os.umask(self.umask)
        self.most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    def restore(self) -> str | None:
        """Returns what the call has left that cannot be put back."""
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        if self.streams != (sys.stdin, sys.stdout, sys.stderr) or sys.stdout.closed or sys.stderr.closed:
            return "a standard stream replaced or closed"
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            os.dup2(self.log[0], 1)
            os.dup2(self.log[1], 2)
            lowest_free = os.dup(1)
        except OSError as error:
            return f"its descriptors unusable ({error.strerror})"
        os.close(lowest_free)
        if lowest_free > self.most_files:
            return f"{lowest_free} files open"
        os.umask(self.umask)
        sys.path[:] = self.path
        if list(map(_signal.getsignal, SIGNALS)) != self.handlers:
            for number, handler in zip(SIGNALS, self.handlers):
                _signal.signal(number, _signal.SIG_DFL if handler is None else handler)
        if _thread._count() > self.thread_count:
            names = [thread.name for thread in threading.enumerate() if thread not in self.threads]
            return f"a thread running ({', '.join(names) or 'unnamed'})"
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return None
        return "a process running"


class EventLoop:
    """One loop serves all calls, since a module's clients and pools belong to the loop that first used them."""

    def __init__(self) -> None:
        self.loop: AbstractEventLoop | None = None
        self.executor: ThreadPoolExecutor | None = None
        self.left_tasks = False

    def run(self, awaitable: Any) -> Any:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        loop = self.loop = self.loop or asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        if self.executor is None:
            self.executor = ThreadPoolExecutor()
            loop.set_default_executor(self.executor)
        threads = _thread._count()
        try:
            return loop.run_until_complete(awaitable)
        finally:
            # As `asyncio.run` does.
            tasks = asyncio.all_tasks(loop)
            if tasks:
                self.left_tasks = True
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
            if _thread._count() > threads:
                self.executor.shutdown()
                self.executor = None


def check(value: Any, depth: int) -> tuple[str, str] | None:
    """Finds what JSON would refuse or change: the way to it, and what it is."""
    if value is None or isinstance(value, str):
        return None
    if isinstance(value, int):
        return None if -(1 << 63) <= value < 1 << 64 else ("", "an integer beyond 64 bits")
    if isinstance(value, float):
        return None if value - value == 0 else ("", f"the number {value}")
    if not isinstance(value, (dict, list, tuple)):
        return "", f"of the type {type(value).__qualname__}"
    if depth == MAX_DEPTH:
        raise Refusal(f"the result is nested more than {MAX_DEPTH} deep, or holds itself")
    is_object = isinstance(value, dict)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if is_object and not isinstance(key, str):
            return "", f"a dict with a key of the type {type(key).__qualname__}"
        found = check(item, depth + 1)
        if found:
            return f"[{key!r}]{found[0]}", found[1]
    return None


def outputs(result: Any) -> bytes:
    advice = "write it to a file in `artifacts`, or use the package's `@task`, which does that"
    found = check(result, 0)
    if found:
        raise Refusal(f"result{found[0]} is {found[1]}, which JSON cannot hold: convert it, {advice}")
    try:
        data = b'{"result":%b}' % encode(result).encode()
    except UnicodeEncodeError:
        raise Refusal("the result holds a text with a lone surrogate, which is not Unicode") from None
    if len(data) > MAX_OUTPUTS_BYTES:
        raise Refusal(f"the result is {len(data)} bytes, over the limit of 1 MiB for outputs: {advice}")
    return data


def say(text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        while data:
            data = data[os.write(2, data) :]
    except OSError:
        pass  # The call has closed its own log.


def explain(error: BaseException, module: str) -> str:
    """Logs the traceback, from the user's first frame on, and returns the reason."""
    if isinstance(error, Refusal):
        return str(error)
    frames = error.__traceback__
    while frames and (frames.tb_frame.f_globals is globals() or frames.tb_frame.f_globals.get("__package__") == "asyncio"):
        frames = frames.tb_next
    say("".join(traceback.format_exception(type(error), error, frames)).replace(f'File "{FILES}/', 'File "'))
    if isinstance(error, SystemExit):
        return f"SystemExit: it called sys.exit({error.code!r}) in place of returning"
    try:
        message = str(error)[:MAX_OUTPUTS_BYTES // 4]
    except Exception:
        message = ""
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    if isinstance(error, ModuleNotFoundError):
        is_own = f"{module}.".startswith(f"{error.name}.")
        reason += "; list its file in the workflow's `files`" if is_own else "; name it in `requirements` or `files`"
    return reason


def keep_bytecode_out_of_the_folder() -> None:
    """A folder that has been written in must be made again. Installed packages keep their caches."""
    write = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, *args: Any, **kwargs: Any) -> None:
        if not os.path.abspath(path).startswith(FILES + "/"):
            write(loader, path, *args, **kwargs)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign, assignment]


class Host:
    def __init__(self) -> None:
        self.channel, self.variables, self.loop = Channel(), Variables(), EventLoop()
        self.workdir = ""
        self.module: Any = None
        self.baseline: Baseline | None = None

    def serve(self) -> None:
        while request := self.channel.receive():
            *pairs, _end, call, args = request.split(b"\0")
            given = dict(zip(pairs[::2], pairs[1::2]))
            if self.baseline and not self.variables.fit_import(given):
                return self.channel.send(STALE)
            self.variables.apply(given)
            module, name = call.decode().split(":")
            try:
                reply, is_last = SUCCEEDED + outputs(self.call(module, name, args)), False
            except BaseException as error:
                reply = FAILED + explain(error, module).encode(errors="backslashreplace")
                is_last = isinstance(error, MemoryError) or not isinstance(error, Exception)
            if self.channel.fd >= 0 and (is_last or not self.can_go_on()):
                self.channel.send(LAST)
                return self.channel.send(reply)
            self.channel.send(reply)

    def call(self, module: str, name: str, args: bytes) -> Any:
        if self.baseline is None:
            self.module = self.variables.load(module)
            # A module that changes folder means that for its functions too.
            self.workdir, self.baseline = os.getcwd(), Baseline()
            self.channel.send(READY + b"%d" % os.getpid())
            self.channel.receive()
        else:
            # The folder may have been made again.
            os.chdir(self.workdir)
        function = self.module
        for part in name.split("."):
            if not hasattr(function, part):
                place = str(getattr(self.module, "__file__", None) or module).replace(FILES + "/", "")
                raise Refusal(f"AttributeError: {place} has no `{name}`")
            function = getattr(function, part)
        context = contextvars.copy_context()
        result = context.run(function, **decode(args.decode())[0])
        return context.run(self.loop.run, result) if hasattr(type(result), "__await__") else result

    def can_go_on(self) -> bool:
        if self.baseline is None or b"PORPOISE_INPUT" in self.variables.read_at_import:
            return False
        left = "an asyncio task running" if self.loop.left_tasks else self.baseline.restore()
        if left:
            say(f"[porpoise: the call left {left}, so its process ends with it]\n")
        return not left


if __name__ == "__main__":
    faulthandler.enable()
    keep_bytecode_out_of_the_folder()
    Host().serve()
