#!/usr/bin/env python3
"""Fails if modules import each other in a circle, or one imports from a folder above its own.

A module and its own children may import each other. A name counts as coming from the module that defines it.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

ROOT = Path(__file__).resolve().parent.parent
# Each crate's top-level modules, from the bottom up. Its `lib.rs` or `main.rs` lists them in the same order.
ORDER = re.compile(r"^//! \d+\. (.*?):", re.MULTILINE)
NOT_CODE = re.compile(r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)


def expand(tree: str) -> Iterator[str]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (group[1] + item.strip() for item in group[2].split(",") if item.strip())
        tree = tree[: group.start()] + ",".join(items) + tree[group.end() :]
    return (path.strip() for path in tree.split(","))


def absolute(path: str, here: Module, modules: dict[Module, str]) -> Module | None:
    first, *rest = (part for index, part in enumerate(path.split("::")) if index == 0 or part != "self")
    if first == "crate":
        return tuple(rest)
    if first == "super":
        return absolute("::".join(["self", *rest]), here[:-1], modules)
    if first == "self":
        return absolute("::".join(rest), here, modules) if rest[:1] == ["super"] else (*here, *rest)
    return (*here, first, *rest) if (*here, first) in modules else None


def imports(here: Module, modules: dict[Module, str]) -> Iterator[tuple[str, Module]]:
    """Each name that a module imports or spells out, and its path from the crate's root."""
    code, _, tests = NOT_CODE.sub("", modules[here]).partition("mod tests {")
    for text, inside in ((code, here), (tests, (*here, "tests"))):
        used = [path for tree in re.findall(r"\buse ([^;]+);", text) for path in expand(tree)]
        spelled = re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", text))
        for item in used + [f"{path} as _" for path in spelled]:
            path, _, alias = item.partition(" as ")
            if found := absolute(path, inside, modules):
                yield alias or found[-1], found


def origin(path: Module, names: dict[Module, dict[str, Module]]) -> Module:
    module = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in names)
    source = names[module].get(path[len(module)]) if len(path) > len(module) else None
    return origin(source, names) if source and source != path else module


def faults(source: Path) -> Iterator[str]:
    modules: dict[Module, str] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        modules[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = file.read_text()
    found = {module: list(imports(module, modules)) for module in modules}
    names = {module: dict(pairs) for module, pairs in found.items()}
    order = [name for line in ORDER.findall(modules[()]) for name in re.findall(r"`(\w+)`", line)]
    yield from (f"its root does not list `{m[0]}`" for m in modules if order and len(m) == 1 and m[0] not in order)

    graph: dict[Module, set[Module]] = defaultdict(set)
    for module, pairs in found.items():
        for target in {origin(path, names) for _, path in pairs}:
            depth = next((at for at, (a, b) in enumerate(zip(module, target)) if a != b), None)
            if depth is not None:
                graph[module[: depth + 1]].add(target[: depth + 1])
            if depth == 0 and {module[0], target[0]} <= set(order) and order.index(target[0]) > order.index(module[0]):
                yield f"{'::'.join(module)} imports {'::'.join(target)}, which is above it"
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " -> ".join("::".join(module) for module in circle)
            graph[circle[0]].remove(circle[1])


if __name__ == "__main__":
    crates = sys.argv[1:] or sorted(manifest.parent.name for manifest in ROOT.glob("*/Cargo.toml"))
    lines = [f"{crate}: {fault}" for crate in crates for fault in faults(ROOT / crate / "src")]
    sys.exit("\n".join(lines) or None)
