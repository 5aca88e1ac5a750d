"""Imports one module and calls its functions, one at a time. `supervisor/channel.rs` describes the messages."""

from __future__ import annotations

import contextvars
import faulthandler
import json
import os
import sys
import time
from importlib.machinery import SourceFileLoader

from .baseline import Baseline
from .event_loop import EventLoop
from .results import FILES, Refusal, explain, outputs, say
from .variables import INPUT, Variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

READY, STALE, LAST, SUCCEEDED, FAILED, EXITED = b"Y", b"S", b"L", b"O", b"F", b"X"

decode = json.JSONDecoder().raw_decode


class Channel:
    """The socket to the supervisor, moved away from standard input. In a container, answers go by standard output."""

    def __init__(self) -> None:
        self.fd = self.out = os.dup(0)
        if os.environ.pop("PORPOISE_ANSWER_ON_STDOUT", None):
            self.out = os.dup(1)
            os.dup2(2, 1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.register_at_fork(after_in_child=self.leave)

    def leave(self) -> None:
        if self.fd >= 0:
            for fd in {self.fd, self.out}:
                os.close(fd)
            self.fd = -1

    def receive(self) -> bytes | None:
        start = os.read(self.fd, 16384)
        missing = int.from_bytes(start[:4], "little") + 4 - len(start)
        if not missing:
            return start[4:]
        parts = [start]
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
            data = data[os.write(self.out, data) :]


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
        self.module: Any = None
        self.baseline: Baseline | None = None
        self.took = 0.0

    def serve(self) -> None:
        channel, variables = self.channel, self.variables
        while request := channel.receive():
            *pairs, _end, call, args = request.split(b"\0")
            given = dict(zip(pairs[::2], pairs[1::2]))
            if not variables.fit_imports(given):
                return channel.send(STALE)
            variables.apply(given)
            module, name = call.decode().split(":")
            try:
                reply, is_last = SUCCEEDED + outputs(self.call(module, name, args)), False
            except BaseException as error:
                if channel.fd < 0:
                    # A forked copy of this process ends as a script's would.
                    raise
                code = error.code if isinstance(error, SystemExit) else None
                start = EXITED + bytes([code]) if isinstance(code, int) and 0 < code < 256 else FAILED
                reply = start + explain(error, module).encode(errors="backslashreplace")
                is_last = isinstance(error, MemoryError) or not isinstance(error, Exception)
                self.took = 1.0
            if channel.fd >= 0 and (is_last or not self.can_go_on()):
                channel.send(LAST)
                return channel.send(reply)
            channel.send(reply)

    def load(self, module: str) -> None:
        top = module.partition(".")[0]
        is_taken = top in sys.modules and not str(getattr(sys.modules[top], "__file__", "")).startswith(FILES)
        if is_taken and any(os.path.exists(f"{FILES}/{top}{end}") for end in (".py", "/__init__.py")):
            raise Refusal(f"`{top}` is the name of a standard module that Python has loaded already: rename the file")
        # Unlike `importlib`, it leaves its own frames out of a traceback.
        __import__(module)
        self.module, self.baseline = sys.modules[module], Baseline()
        self.channel.send(READY + b"%d" % os.getpid())
        self.channel.receive()

    def call(self, module: str, name: str, args: bytes) -> Any:
        if self.baseline is None:
            self.load(module)
        else:
            self.baseline.enter_workdir()
        function = self.module
        try:
            for part in name.split("."):
                function = getattr(function, part)
        except AttributeError:
            place = str(getattr(self.module, "__file__", None) or module).replace(FILES + "/", "")
            raise Refusal(f"AttributeError: {place} has no `{name}`") from None
        context, arguments, began = contextvars.copy_context(), decode(args.decode())[0], time.monotonic()
        result = context.run(function, **arguments)
        if hasattr(type(result), "__await__"):
            result = context.run(self.loop.run, result)
        self.took = time.monotonic() - began
        return result

    def can_go_on(self) -> bool:
        if self.baseline is None or INPUT in self.variables.read:
            return False
        if "asyncio" in sys.modules:
            self.loop.forget_closed()
        left = "an asyncio task running" if self.loop.left_tasks else self.baseline.restore(self.took)
        if left:
            say(f"[porpoise: the call left {left}, so its process ends with it]\n")
        return not left


def main() -> None:
    sys.path.insert(0, FILES)
    faulthandler.enable()
    keep_bytecode_out_of_the_folder()
    Host().serve()
