"""The code that travels with a workflow: the author's own modules, and this package."""

from __future__ import annotations

import ast
import inspect
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import resolve_name
from pathlib import Path

# Only the `porpoise` command and type checkers use these.
_STAY = {"__init__.py", "_document.py", "_keys.py", "_load.py", "_modules.py", "_places.py"}


def imports(path: Path) -> Iterator[str]:
    """Each module that a file may import, in a function too. A relative name keeps its dots."""
    # A file that cannot be parsed fails the task that imports it, with Python's own words.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = "." * node.level + (node.module or "")
                yield base
                yield from (base + ("." if node.module else "") + alias.name for alias in node.names)
            elif isinstance(node, ast.Call) and node.args and isinstance(name := node.args[0], ast.Constant):
                called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
                if called in ("import_module", "__import__") and isinstance(name.value, str):
                    yield name.value


def local_files(main: str, main_path: Path, folders: Sequence[Path]) -> dict[str, Path]:
    """The modules in `folders` that have been imported or may be, by their paths in a task's folder."""
    found: dict[str, Path] = {}
    seen, waiting = {"porpoise"}, [main, *sys.modules]
    while waiting:
        name = waiting.pop()
        if not name or name in seen or name.startswith("porpoise."):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        relative, path = (name.replace(".", "/") + ".py", main_path) if name == main else _find(name, folders)
        if path is None:
            continue
        found[relative] = path
        package = name if relative.endswith("/__init__.py") else name.rpartition(".")[0]
        for imported in imports(path) if relative.endswith(".py") else ():
            with suppress(ImportError):
                waiting.append(resolve_name(imported, package))
    return found


def _find(name: str, folders: Sequence[Path]) -> tuple[str, Path | None]:
    loaded = sys.modules.get(name)
    source = inspect.getattr_static(loaded, "__file__", None) or ""
    for folder in folders:
        for ending in ("/__init__.py", *EXTENSION_SUFFIXES, ".py"):
            relative = name.replace(".", "/") + ending
            path = folder / relative
            # A file that only shares its name with a module from elsewhere would hide that on the worker.
            if os.path.isfile(path) and (loaded is None or os.path.abspath(source) == str(path)):
                return relative, path
    return "", None


def bundle(folder: Path) -> dict[str, Path]:
    """Writes this package as two files, since each of a workflow's files adds to the cost of every call."""
    package = Path(__file__).parent
    front, archive = folder / "porpoise.py", folder / "porpoise.zip"
    search_path = b'# The rest of the package is in the archive beside this file.\n__path__ = [__file__[:-2] + "zip"]\n'
    front.write_bytes(search_path + (package / "__init__.py").read_bytes())
    with zipfile.ZipFile(archive, "w") as members:
        for path in sorted(package.glob("*.py")):
            if path.name not in _STAY:
                # Neither dated nor compressed, so that every machine makes the same bytes.
                members.writestr(zipfile.ZipInfo(path.name), path.read_bytes())
    return {front.name: front, archive.name: archive}
