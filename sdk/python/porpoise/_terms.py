"""What futures stand for, and how each is written as an argument or an expression."""

from __future__ import annotations

import json
import os
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from io import BytesIO
from pathlib import PosixPath
from pickle import PicklingError
from typing import Any

from porpoise._artifacts import Pickler
from porpoise._context import TraceError
from porpoise._future import IN_TEXT, SHOWN, Future
from porpoise._results import part_key, to_json
from porpoise._scalars import comparable
from porpoise._steps import Arm, Hole, Step, lookup
from porpoise._values import WHOLE, encode, follow, node

# A workflow file nests 32 deep, and an argument begins some levels down.
_MAX_DEPTH = 20
_LOGICAL = ("and", "or")
_LITERAL_OPENING = '${{ "${{" | raw }}'


class Reader:
    """Writes the values of one task, and notes the tasks that they come from."""

    def __init__(self, scope: Sequence[Arm], anchor: Callable[[], Step]) -> None:
        self.needs: dict[str, None] = {}
        self.reads: set[str] = set()
        self.anchor = anchor
        # Whether its `when` may let it run after what it needs has failed.
        self.outlives_failure = False
        # Whether it writes the workflow's outputs or state, which get `None` for a result that there is not.
        self.is_final = False
        self._scope = scope
        # The arms whose values are being written, which may not have run.
        self._guards: list[Arm] = []

    def read(self, step: Step) -> None:
        self.require(step.scope, f"the result of `{step.name}`")
        self.needs[step.name] = None
        self.reads.add(step.name)

    def require(self, scope: Sequence[Arm], label: str) -> None:
        left = [arm for arm in scope if arm not in self._scope and arm not in self._guards]
        if any(arm.group for arm in left):
            raise TraceError(f"{label} is used outside its group", "return it from the group's function")
        if left:
            raise TraceError(
                f"{label} is used outside its branch, which may not be taken",
                "return it from the branch's function, and use what `branch` returns",
            )

    @contextmanager
    def within(self, arm: Arm) -> Iterator[None]:
        self._guards.append(arm)
        yield
        self._guards.pop()

    def hole(self, source: str | Callable[[], str]) -> Hole:
        late: Callable[[], str] = (lambda: source) if isinstance(source, str) else source
        guard = " and ".join(f"({arm.test})" for arm in self._guards)
        return Hole((lambda: f"({late()}) if {guard} else none") if guard else late)

    def argument(self, value: object) -> Any:
        """For a function: a tree for `decode`, with holes."""
        return _escaped(encode(value, _MAX_DEPTH, self._other))

    def setting(self, value: object, literal: bool = False) -> Any:
        """For any other key of the format. Unless `literal`, its texts may hold expressions."""

        def first(value: object) -> object:
            if isinstance(value, Future):
                return value._term.template(self)
            if type(value) is str:
                return _checked(value).replace("${{", _LITERAL_OPENING) if literal else _checked(value)
            if isinstance(value, timedelta):
                seconds = value.total_seconds()
                return f"{seconds:.0f}s" if seconds.is_integer() else f"{seconds:f}".rstrip("0") + "s"
            return os.fspath(value) if isinstance(value, os.PathLike) else None

        return to_json(value, first, _not_json)

    def _other(self, value: object) -> object:
        if isinstance(value, Future):
            return _Written(value._term.argument(self))
        if type(value) is PosixPath:
            return node("path", self.argument(str(value)))
        pickled = BytesIO()
        pickler = Pickler(pickled, lambda it: isinstance(it, Future))
        try:
            pickler.dump(value)
        except (PicklingError, TypeError, AttributeError, RecursionError) as error:
            message = f"an argument of type {type(value).__qualname__} cannot be stored: {error}"
            raise TraceError(message, "pass data, and make such an object inside the task") from None
        futures = [self._other(future) for future in pickler.apart]
        return node("object", futures, pickle=b64encode(pickled.getvalue()).decode())


@dataclass
class _Written:
    tree: Any


def _escaped(tree: Any) -> Any:
    """Keeps the format from taking a text for an expression, or refusing a key."""
    if isinstance(tree, _Written):
        return tree.tree
    if isinstance(tree, str):
        return node("text", re.split(r"(?<=\$)(?=\{\{)", tree)) if "${{" in _checked(tree) else tree
    if isinstance(tree, list):
        return [_escaped(element) for element in tree]
    if not isinstance(tree, dict):
        return tree
    # YAML limits the length of a key.
    if any("${{" in key or len(key) > 128 for key in tree):
        return node("dict", [_escaped(list(pair)) for pair in tree.items()])
    return {key: _escaped(element) for key, element in tree.items()}


def _checked(text: str) -> str:
    if SHOWN in text:
        raise TraceError("a future has been put in a text, before it has a value", IN_TEXT)
    return text


def _not_json(value: object) -> Any:
    shown = repr(value) if isinstance(value, float) else f"a value of type {type(value).__qualname__}"
    raise TraceError(f"{shown} cannot be used here", "only a function's arguments take more than JSON")


class Term(ABC):
    label: str

    @abstractmethod
    def at(self, step: Any) -> Term:
        """Its part under a key, an index or an `[attribute]`."""

    @abstractmethod
    def expression(self, reader: Reader) -> str:
        """Its value as JSON, in a form that binds tighter than any operator."""

    def argument(self, reader: Reader) -> Any:
        return node("data", reader.hole(self.expression(reader)))

    def template(self, reader: Reader) -> str:
        return f"${{{{ {self.expression(reader)} }}}}"

    def truth(self, reader: Reader) -> str:
        return f"{self.expression(reader)} | bool"

    def operand(self, reader: Reader) -> str:
        """Its value as one side of a comparison."""
        return self.expression(reader)

    def length(self, reader: Reader) -> str:
        return f"{self.expression(reader)} | length"

    def element(self, reader: Reader, index: str) -> Any:
        """The argument for the item at `index` of a map over it."""
        return node("data", reader.hole(f"{self.expression(reader)}[{index}]"))

    def steps(self) -> Sequence[Step]:
        """The tasks that it is the outcome of."""
        return []

    def wait(self, reader: Reader) -> None:
        reader.needs.update(dict.fromkeys(step.name for step in self.steps()))


def term_of(value: object) -> Term:
    return value._term if isinstance(value, Future) else Literal(value)


@dataclass
class Literal(Term):
    """A value of the author's, which may hold futures."""

    value: Any
    label = "a value"

    def at(self, step: Any) -> Term:
        return self if self.value is None else term_of(follow(self.value, [step]))

    def expression(self, reader: Reader) -> str:
        def write(tree: Any) -> str:
            if isinstance(tree, Future):
                return tree._term.expression(reader)
            if isinstance(tree, list):
                return f"[{', '.join(map(write, tree))}]"
            if isinstance(tree, dict):
                return f"{{{', '.join(f'{write(key)}: {write(it)}' for key, it in tree.items())}}}"
            return "none" if tree is None else json.dumps(tree, ensure_ascii=False)

        return write(to_json(self.value, lambda it: it if isinstance(it, Future) else None, _not_json))

    def argument(self, reader: Reader) -> Any:
        return reader.argument(self.value)

    def truth(self, reader: Reader) -> str:
        return json.dumps(bool(self.value))

    def operand(self, reader: Reader) -> str:
        return Literal(comparable(self.value)).expression(reader)

    def length(self, reader: Reader) -> str:
        return str(len(self.value or ()))

    def element(self, reader: Reader, index: str) -> Any:
        return node("pick", reader.argument(list(self.value or ())), index=reader.hole(index))


@dataclass
class Data(Term):
    """JSON that no function of the workflow made: a param, a secret, or the outputs of another type of task."""

    label: str
    source: str
    step: Step | None = None
    # The kind of node that makes a Python value of it, such as `date`.
    kind: str | None = None

    def at(self, step: Any) -> Term:
        if self.kind not in (None, "tuple"):
            raise TraceError(f"{self.label} has no parts until it reaches a task", "pass it whole to a task")
        return replace(self, source=self.source + lookup(step), kind=None)

    def expression(self, reader: Reader) -> str:
        if self.step:
            reader.read(self.step)
        return self.source

    def argument(self, reader: Reader) -> Any:
        return node(self.kind, super().argument(reader)) if self.kind else super().argument(reader)

    def truth(self, reader: Reader) -> str:
        return f"({self.expression(reader)} not in [none, 0])" if self.kind == "decimal" else super().truth(reader)

    def steps(self) -> Sequence[Step]:
        return [self.step] if self.step else []


@dataclass
class Result(Term):
    """What a function returns, or what one item of its map does."""

    step: Step
    # The expression for that attempt's outputs.
    outputs: str
    path: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        self.label = f"the result of `{self.step.name}`"
        self._whole = f"{self.outputs}.result"
        self._plain = self._whole + "".join(map(lookup, self.path))

    def at(self, step: Any) -> Term:
        return replace(self, path=(*self.path, step))

    def _part(self, reader: Reader, kind: str) -> str:
        reader.read(self.step)
        key = part_key(kind, self.path)
        self.step.uses[key] = [kind, reader.argument(list(self.path))]
        return self._whole + lookup(key)

    def _part_or_plain(self, reader: Reader, kind: str) -> str:
        part = self._part(reader, kind)
        # The shorter form follows the path in any case, and fails if there is a step after one that is missing.
        if len(self.path) < 2:
            return f"({part} | default({self._plain}))"
        return f"({part} if {part} is defined else {self._plain})"

    def expression(self, reader: Reader) -> str:
        source = self._part_or_plain(reader, "json")
        return f"({source} if {self._whole} is defined else none)" if reader.is_final else source

    def argument(self, reader: Reader) -> Any:
        reader.read(self.step)
        # Without the other parts, whose artifacts it would be given too.
        part = self._whole + lookup(WHOLE)

        def source() -> str:
            plain = self._whole + " | default(none)" * (reader.outlives_failure or self.step.may_be_skipped)
            return f"{part} | default({plain})" if self.step.uses else plain

        whole = reader.hole(source)
        return node("lookup", whole, path=reader.argument(list(self.path))) if self.path else whole

    def truth(self, reader: Reader) -> str:
        return f"{self._part_or_plain(reader, 'truth')} | bool"

    def operand(self, reader: Reader) -> str:
        return self._part_or_plain(reader, "compared")

    def length(self, reader: Reader) -> str:
        part = self._part(reader, "items")
        return f"({part}.length if {part} is defined else {self._plain} | length)"

    def element(self, reader: Reader, index: str) -> Any:
        part = self._part(reader, "items")
        source = f"{part}.pages[{index} // {part}.size] if {part} is defined else {self._plain}[{index}]"
        return node("element", reader.hole(source), index=reader.hole(index))

    def steps(self) -> Sequence[Step]:
        return [self.step]


@dataclass
class Results(Term):
    """What the items of a function's map return, in order."""

    step: Step

    def __post_init__(self) -> None:
        self.label = f"the result of `{self.step.name}.map`"

    def _source(self, reader: Reader) -> str:
        reader.read(self.step)
        return f"{self.step.source}.results"

    def at(self, step: Any) -> Term:
        if not isinstance(step, int):
            raise TraceError(f"{self.label} is a list", "index it by a number, map over it, or pass it to a task")
        return self.one(str(step))

    def one(self, index: str) -> Term:
        """The result of the item that an expression numbers."""
        return Result(self.step, f"{self.step.source}.results[{index}]")

    def expression(self, reader: Reader) -> str:
        self.step.uses[part_key("plain", ())] = ["plain", []]
        return f'({self._source(reader)} | map(attribute="result") | list)'

    def argument(self, reader: Reader) -> Any:
        return node("results", reader.hole(self._source(reader)))

    def truth(self, reader: Reader) -> str:
        return f"({self.length(reader)} > 0)"

    def length(self, reader: Reader) -> str:
        return f"{self._source(reader)} | length"

    def element(self, reader: Reader, index: str) -> Any:
        return reader.hole(f"{self._source(reader)}[{index}].result")

    def steps(self) -> Sequence[Step]:
        return [self.step]


@dataclass
class Condition(Term):
    left: Term
    sign: str
    right: Term
    label = "a comparison with a future"

    def at(self, step: Any) -> Term:
        raise TraceError(f"{self.label} has no parts", "give it to `branch`")

    def expression(self, reader: Reader) -> str:
        if self.sign not in _LOGICAL:
            self._refuse_times()
            return f"({self.left.operand(reader)} {self.sign} {self.right.operand(reader)})"
        # Its author may have meant to merge two dicts or sets.
        if not isinstance(self.left, Condition) or not isinstance(self.right, Condition):
            raise TraceError(
                "`&` and `|` on futures only join conditions", "pass both to a task, and combine them there"
            )
        return self.truth(reader)

    def truth(self, reader: Reader) -> str:
        if self.sign not in _LOGICAL:
            return self.expression(reader)
        return f"({self.left.truth(reader)} {self.sign} {self.right.truth(reader)})"

    def _refuse_times(self) -> None:
        for one, other in (self.left, self.right), (self.right, self.left):
            is_plain = isinstance(other, Literal) and (other.value is None or isinstance(other.value, str))
            if isinstance(one, Data) and one.kind in ("datetime", "time") and not is_plain:
                raise TraceError(
                    f"{one.label} would be compared as text, in which one time has many spellings",
                    "compare it in a task, and give `branch` that task's result",
                )


@dataclass
class Text(Term):
    parts: Sequence[Term]
    label = "the result of `concat`"

    def at(self, step: Any) -> Term:
        raise TraceError(f"{self.label} has no parts until it reaches a task", "pass it whole to a task")

    def expression(self, reader: Reader) -> str:
        return f"({' ~ '.join(part.expression(reader) for part in self.parts)})"

    def template(self, reader: Reader) -> str:
        # Each value is put in by itself, so that a URL encodes it and a script refuses what is not a word.
        return "".join(
            reader.setting(part.value, literal=True) if isinstance(part, Literal) else part.template(reader)
            for part in self.parts
        )


@dataclass
class Choice(Term):
    """The value of whichever arm of a branch was taken."""

    scope: tuple[Arm, ...]
    arms: tuple[Arm, Arm]
    values: Sequence[Term]
    label = "the result of `branch`"

    def at(self, step: Any) -> Term:
        return replace(self, values=[value.at(step) for value in self.values])

    def _each(self, reader: Reader, write: Callable[[Term], Any]) -> list[Any]:
        reader.require(self.scope, self.label)
        self.wait(reader)
        reader.reads.update(self.arms[0].reads)
        written = []
        for arm, value in zip(self.arms, self.values):
            with reader.within(arm):
                written.append(write(value))
        return written

    def _either(self, reader: Reader, write: Callable[[Term], str]) -> str:
        then, otherwise = self._each(reader, write)
        return f"({then} if {self.arms[0].test} else {otherwise})"

    def _pick(self, reader: Reader, write: Callable[[Term], Any]) -> Any:
        return node("pick", self._each(reader, write), index=reader.hole(f"0 if {self.arms[0].test} else 1"))

    def expression(self, reader: Reader) -> str:
        return self._either(reader, lambda value: value.expression(reader))

    def argument(self, reader: Reader) -> Any:
        return self._pick(reader, lambda value: value.argument(reader))

    def truth(self, reader: Reader) -> str:
        return self._either(reader, lambda value: value.truth(reader))

    def operand(self, reader: Reader) -> str:
        return self._either(reader, lambda value: value.operand(reader))

    def length(self, reader: Reader) -> str:
        return self._either(reader, lambda value: value.length(reader))

    def element(self, reader: Reader, index: str) -> Any:
        return self._pick(reader, lambda value: value.element(reader, index))

    def steps(self) -> Sequence[Step]:
        return [step for arm in self.arms for step in arm.steps]

    def wait(self, reader: Reader) -> None:
        reader.needs.update(self.arms[0].needs)
        super().wait(reader)
        # A task is skipped if all that it needs was, so it needs one that runs whichever arm is taken.
        if not self.arms[0].needs and not all(any(it.scope[-1] is arm for it in arm.steps) for arm in self.arms):
            reader.needs[reader.anchor().name] = None
