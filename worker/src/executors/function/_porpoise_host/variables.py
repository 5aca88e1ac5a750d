"""The environment variables of each call."""

from __future__ import annotations

import os
import sys
import time

from .results import FILES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

PER_ATTEMPT = frozenset([b"PORPOISE_RUN_ID", b"PORPOISE_TASK", b"PORPOISE_ATTEMPT", b"TRACEPARENT", b"TRACESTATE"])
INPUT = b"PORPOISE_INPUT"


def is_importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None


def reader() -> tuple[str, int]:
    """The code that is using `os.environ`: a line of the workflow's files, or a whole file of a library."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
        frame = frame.f_back
    path = frame.f_code.co_filename
    return path, frame.f_lineno if path.startswith(FILES) else 0


def lasting(variables: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {name: value for name, value in variables.items() if name not in PER_ATTEMPT}


class Variables:
    """Gives each call its own environment. What a module sets as it is imported stays, and what it reads is noted."""

    def __init__(self) -> None:
        # The mapping behind `os.environ` and `os.environb`. Going through them would cost more than the rest of a call.
        self.live: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self.base = dict(self.live)
        self.given: dict[bytes, bytes] = {}
        self.changed: set[bytes] = set()
        self.set_by_imports: set[bytes] = set()
        # The names that imports have read, and the values among those that a call was given.
        self.read: set[bytes] = set()
        self.read_values: dict[bytes, bytes] = {}
        # What the call was given in which an import went through all variables.
        self.listed: dict[bytes, bytes] | None = None
        self.listers: set[tuple[str, int]] = set()
        self.putenv, self.unsetenv = os.putenv, os.unsetenv
        self.watch()

    def watch(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def putenv(name: Any, value: Any) -> None:
            self.putenv(name, value)
            self.note_change(os.fsencode(name), os.fsencode(value))

        def unsetenv(name: Any) -> None:
            self.unsetenv(name)
            self.note_change(os.fsencode(name), None)

        def noting_get(environ: Any, name: Any) -> Any:
            key = environ.encodekey(name)
            if key not in self.set_by_imports and key not in self.read and is_importing():
                # Libraries copy the whole environment for a child process, with no thought of these.
                is_copied = (key in PER_ATTEMPT or key == INPUT) and reader() in self.listers
                if not is_copied:
                    self.read.add(key)
                    if key in self.given:
                        self.read_values[key] = self.given[key]
            return get(environ, name)

        def noting_iterate(environ: Any) -> Any:
            if is_importing():
                self.listed = lasting(self.given)
                self.listers.add(reader())
            return iterate(environ)

        os.putenv, os.unsetenv = putenv, unsetenv
        for environ in (os.environ, os.environb):
            # Those that Python 3.8 calls.
            vars(environ).update(putenv=putenv, unsetenv=unsetenv)
        kind.__getitem__, kind.__iter__ = noting_get, noting_iterate

    def note_change(self, name: bytes, value: bytes | None) -> None:
        if not is_importing():
            return self.changed.add(name)
        self.set_by_imports.add(name)
        self.base.pop(name, None)
        if value is not None:
            self.base[name] = value

    def fit_imports(self, given: dict[bytes, bytes]) -> bool:
        """Whether the imports so far would have seen the same with these."""
        if self.listed is not None and self.listed != lasting(given):
            return False
        if not self.read_values:
            return self.read.isdisjoint(given)
        return self.read_values == {name: given[name] for name in self.read.intersection(given)}

    def apply(self, given: dict[bytes, bytes]) -> None:
        live = self.live
        if self.changed or self.given.keys() != given.keys():
            self.reset(self.changed | (self.given.keys() - given.keys()))
        for name, value in given.items():
            if live.get(name) != value and name not in self.set_by_imports:
                self.putenv(name, value)
                live[name] = value
        self.given = given

    def reset(self, names: set[bytes]) -> None:
        for name in names:
            if name in self.base:
                self.putenv(name, self.base[name])
                self.live[name] = self.base[name]
            else:
                self.unsetenv(name)
                self.live.pop(name, None)
        if b"TZ" in names:
            time.tzset()
        self.changed.clear()
