"""What futures stand for at the edge of a group: its item on the way in, and its result on the way out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from porpoise._steps import Entry, Step, lookup
from porpoise._terms import Reader, Results, Term
from porpoise._values import node


def _part(reader: Reader, whole: Any, path: Sequence[Any]) -> Any:
    return node("lookup", whole, path=reader.argument(list(path))) if path else whole


@dataclass
class Element(Term):
    """The element of a list that a group's item is for."""

    of: Term
    index: str
    path: tuple[Any, ...] = ()
    label = "the item of a group"

    def at(self, step: Any) -> Term:
        return replace(self, path=(*self.path, step))

    def expression(self, reader: Reader) -> str:
        return f"{self.of.expression(reader)}[{self.index}]" + "".join(map(lookup, self.path))

    def argument(self, reader: Reader) -> Any:
        return _part(reader, self.of.element(reader, self.index), self.path)


@dataclass
class Exports:
    """The `outputs` of a group: `result`, and one more for each part of that which an expression reads."""

    step: Step
    returned: Term
    # It reads from inside the group.
    reader: Reader
    _names: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, value: object) -> None:
        outputs = self.step.entries.setdefault("outputs", Entry({}, self.step.site))
        outputs.value[name] = Entry(value, self.step.site)

    def name_of(self, path: Sequence[Any], write: Callable[[Term, Reader], str]) -> str:
        source = write(reduce(lambda term, step: term.at(step), path, self.returned), self.reader)
        if source not in self._names:
            self._names[source] = f"part_{len(self._names) + 1}"
            self.add(self._names[source], self.reader.hole(source))
        return self._names[source]


@dataclass
class Exported(Term):
    """What a group returns, or what one item of its map does."""

    exports: Exports
    # The expression for the outputs of that run of it.
    outputs: str
    path: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        self.label = f"the result of `{self.exports.step.name}`"

    def at(self, step: Any) -> Term:
        return replace(self, path=(*self.path, step))

    def _output(self, reader: Reader, write: Callable[[Term, Reader], str]) -> str:
        reader.read(self.exports.step)
        return f"{self.outputs}.{self.exports.name_of(self.path, write)}"

    def expression(self, reader: Reader) -> str:
        return self._output(reader, lambda term, inside: term.expression(inside))

    def argument(self, reader: Reader) -> Any:
        reader.read(self.exports.step)
        return _part(reader, reader.hole(f"{self.outputs}.result | default(none)"), self.path)

    def truth(self, reader: Reader) -> str:
        return self._output(reader, lambda term, inside: term.truth(inside))

    def operand(self, reader: Reader) -> str:
        return self._output(reader, lambda term, inside: term.operand(inside))

    def length(self, reader: Reader) -> str:
        return self._output(reader, lambda term, inside: term.length(inside))

    def element(self, reader: Reader, index: str) -> Any:
        return node("nth", self.argument(reader), index=reader.hole(index))

    def steps(self) -> Sequence[Step]:
        return [self.exports.step]


@dataclass
class Gathered(Results):
    """What the items of a group's map return, in order."""

    exports: Exports

    def one(self, index: str) -> Term:
        return Exported(self.exports, f"{self.step.source}.results[{index}]")

    def expression(self, reader: Reader) -> str:
        name = self.exports.name_of((), lambda term, inside: term.expression(inside))
        return f'({self._source(reader)} | map(attribute="{name}", default=none) | list)'

    def element(self, reader: Reader, index: str) -> Any:
        return self.one(index).argument(reader)
