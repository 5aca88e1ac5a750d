"""The trace that is under way, and where the author's code is."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from porpoise._graph import Graph

tracing: ContextVar[Graph | None] = ContextVar("tracing", default=None)
# Whether the `porpoise` command is running a file's top level.
loading: ContextVar[bool] = ContextVar("loading", default=False)
# Whether a workflow is running as a plain function, and the caller is that function's body.
direct: ContextVar[bool] = ContextVar("direct", default=False)


class Site:
    """The instruction of the author's that has called into the package."""

    __slots__ = ("code", "line", "offset")

    def __init__(self, code: CodeType, offset: int, line: int) -> None:
        self.code, self.offset, self.line = code, offset, line

    @classmethod
    def here(cls) -> Site:
        frame = sys._getframe(1)
        while frame.f_back and is_ours(frame):
            frame = frame.f_back
        return cls(frame.f_code, frame.f_lasti, frame.f_lineno)


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("porpoise.")


class TraceError(Exception):
    """A workflow's function does what a workflow cannot. `help` says what to write instead."""

    def __init__(self, message: str, help: str, site: Site | None = None, key: str = "") -> None:
        super().__init__(f"{message}: {help}")
        self.message, self.help = message, help
        # The keyword or parameter at fault, where the traceback does not show it.
        self.site, self.key = site, key
