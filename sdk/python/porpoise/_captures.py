"""The variables that a function takes from around it, which Python reads only when the function runs."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType


class Captures:
    """Their values at one moment. The module's variables count only if `with_globals`."""

    def __init__(self, function: Callable[..., object], with_globals: bool = False) -> None:
        self._function = inspect.unwrap(function)
        self._with_globals = with_globals
        self.values = self._read()

    def changed(self) -> str | None:
        """One that has been given another value since."""
        now = self._read()
        return next((name for name, value in self.values.items() if now.get(name, self) is not value), None)

    def _read(self) -> dict[str, object]:
        function = self._function
        if not inspect.isfunction(function):
            return {}
        names = _globals(function.__code__) if self._with_globals else ()
        values = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            # It may have no value yet.
            with suppress(ValueError):
                values[name] = cell.cell_contents
        return values


def _globals(code: CodeType) -> Iterator[str]:
    yield from (it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
