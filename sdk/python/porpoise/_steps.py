"""The tasks of a traced workflow, and the branches that they are in."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from porpoise._context import Site


class Entry(NamedTuple):
    """A value of the workflow file, and the keyword or parameter that it came from. It may hold more entries."""

    value: Any
    site: Site
    key: str = ""


@dataclass
class Hole:
    """An expression among a function's arguments. Its text can depend on what is traced after it."""

    source: Callable[[], str]


@dataclass(eq=False)
class Step:
    name: str
    site: Site
    # The arms that it is in, outermost first.
    scope: tuple[Arm, ...]
    entries: dict[str, Entry] = field(default_factory=dict)
    # Names, in order.
    needs: dict[str, None] = field(default_factory=dict)
    # For a function: what `Task.run` is told besides the arguments, and the uses of its result by their keys.
    traced: dict[str, Any] = field(default_factory=dict)
    uses: dict[str, list[Any]] = field(default_factory=dict)
    # By keys of its own, or because all that it needs may be. Its arms do not count.
    may_be_skipped: bool = False

    @property
    def source(self) -> str:
        return "tasks" + lookup(self.name)


@dataclass(eq=False)
class Arm:
    """One side of a branch, or the inside of a group."""

    test: str
    # The tasks that must end before the test can be made, and those of them that it names.
    needs: dict[str, None]
    reads: set[str]
    steps: list[Step] = field(default_factory=list)
    group: Step | None = None


def innermost(scope: tuple[Arm, ...]) -> tuple[Step | None, tuple[Arm, ...]]:
    """The nearest group of a scope, and the branches within that."""
    for at in reversed(range(len(scope))):
        if scope[at].group:
            return scope[at].group, scope[at + 1 :]
    return None, scope


def lookup(key: Any) -> str:
    """A step of a path, as an expression takes it."""
    key = key[0] if isinstance(key, list) else key
    is_name = isinstance(key, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key)
    return f".{key}" if is_name else f"[{json.dumps(key, ensure_ascii=False)}]"
