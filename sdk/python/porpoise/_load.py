"""Imports a file and traces its workflows. The `porpoise` command runs `main`, and reads what it writes."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from porpoise._context import Site, TraceError, is_ours, loading
from porpoise._document import lines
from porpoise._graph import Graph
from porpoise._modules import bundle, imports, local_files
from porpoise._places import Place, place_of
from porpoise._steps import Entry
from porpoise._trace import trace
from porpoise._workflow import defined


def main(file: str, out: str) -> None:
    path = Path(file)
    given = {os.path.abspath(it) for it in os.environ.get("PYTHONPATH", "").split(os.pathsep) if it}
    installed = set(sys.path) - given
    try:
        report = _report(path, Path(out), installed)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - whatever the file raises is its fault.
        report = {"fault": _fault(error, path, installed)}
    Path(out, "report.json").write_text(json.dumps(report))
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    # A thread that the file has started must not hold the command up.
    os._exit(0)


def _report(path: Path, out: Path, installed: set[str]) -> dict[str, Any]:
    root, module = _identify(path)
    sys.path.insert(0, str(root))
    _import(module, path)
    own = list(defined.get(module, []))
    if not own:
        raise TraceError("the file defines no workflow", "put `@workflow` on a function that calls tasks")
    workflows = list(own)
    traces: list[tuple[Graph, dict[str, Entry]]] = []
    for workflow in workflows:
        if any(other.name == workflow.name for other in workflows[: len(traces)]):
            message = f"two workflows are named `{workflow.name}`"
            raise TraceError(message, 'give one `@workflow(name="...")`', workflow._site, "name")
        graph, entries = trace(workflow)
        traces.append((graph, entries))
        workflows.extend(child for child in dict.fromkeys(graph.children) if child not in workflows)

    # Besides the file's own folder, those that it or PYTHONPATH has added, unless pip has filled them.
    added = [Path(os.path.abspath(it)) for it in sys.path if it not in installed]
    folders = [root, *(it for it in added if not any(it.glob("*.dist-info")))]
    files = {**local_files(module, path, folders), **bundle(out)}
    described = []
    for graph, entries in traces:
        if graph.tasks:
            listed = entries.pop("files", Entry([], graph.workflow._site))
            every = [*listed.value, *sorted(files)] if isinstance(listed.value, list) else listed.value
            tasks = entries.pop("tasks")
            entries.update(files=listed._replace(value=every), tasks=tasks)
        written = list(lines(entries))
        described.append(
            {
                "text": "".join(f"{line}\n" for line, _ in written),
                "places": [place_of(entry.site, entry.key) for _, entry in written],
                "is_imported": graph.workflow not in own,
            }
        )
    supplied = {name: str(source) for name, source in files.items()}
    return {"traced": {"root": str(root), "files": supplied, "workflows": described}}


def _identify(path: Path) -> tuple[Path, str]:
    """The folder that imports start from, and the name under which a worker can import the file."""
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    # A folder of scripts may have an `__init__.py` too, so it is the file's imports that decide.
    if packages and not any(name.partition(".")[0] in ("", packages[0]) for name in imports(path)):
        root, packages = path.parent, []
    name = re.sub(r"[^\w-]", "_", path.stem)
    while (not packages and name in sys.modules) or (name != path.stem and path.with_stem(name).exists()):
        name += "_"
    return root, ".".join([*packages, name])


def _import(name: str, path: Path) -> None:
    loading.set(True)
    if "." in name:
        import_module(name.rpartition(".")[0])
    if name not in sys.modules:
        loader = SourceFileLoader(name, str(path))
        spec = spec_from_file_location(name, path, loader=loader)
        assert spec, "a spec is made from any loader"
        sys.modules[name] = module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    loading.set(False)


def _fault(error: BaseException, path: Path, installed: set[str]) -> dict[str, Any]:
    # The file's own folder may be installed too, as an editable package is.
    sites = _authors_sites(error, {folder for folder in installed if Path(folder) not in path.parents})
    place = place_of(sites[-1]) if sites else Place(str(path), 0, 0)
    message, help = f"{type(error).__name__}: {error}".removesuffix(": "), None
    if isinstance(error, TraceError):
        message, help = error.message, error.help
        if error.site and not sites:
            place = place_of(error.site, error.key)
    elif isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        message = f"{type(error).__name__}: {error.msg}"
        place = Place(error.filename, error.lineno or 0, max(error.offset or 1, 1))
    elif isinstance(error, (SyntaxError, ValueError)) and not sites and b"\0" in path.read_bytes():
        message, help = "the file is not UTF-8 text", "save it as UTF-8"
    elif isinstance(error, ModuleNotFoundError):
        help = (
            f"the file is imported here too, by {sys.executable}. Install `{error.name}` there, or import it "
            "inside the tasks that use it, whose `requirements` can provide it"
        )
    elif isinstance(error, SystemExit):
        help = 'the file is imported to find its workflows: put this under `if __name__ == "__main__":`'
    elif isinstance(error, AttributeError) and str(error).startswith("'Task' object"):
        help = "call it, or use `.map(items, ...)` to run it for each item and `.options(...)` to change its keys"
    elif isinstance(error, TypeError) and "map() missing 1 required positional argument: 'items'" in str(error):
        help = "the list comes first and has no keyword, as in `load.map(regions, day=day)`"
    elif isinstance(error, TypeError) and "for >>: 'list' and 'list'" in str(error):
        help = "put a task between the lists, as in `[a, b] >> noop() >> [c, d]`"
    elif "Future" in str(error):
        help = "params and results have no values until the workflow runs: pass this one to a task, and use it there"
    return {"place": place, "message": message, "help": help}


def _authors_sites(error: BaseException, libraries: set[str]) -> Sequence[Site]:
    """The frames of its traceback that are in no installed module, outermost first."""
    sites, traceback = [], error.__traceback__
    while traceback:
        code = traceback.tb_frame.f_code
        is_installed = any(code.co_filename.startswith(folder + os.sep) for folder in libraries)
        if os.path.isfile(code.co_filename) and not is_installed and not is_ours(traceback.tb_frame):
            sites.append(Site(code, traceback.tb_lasti, traceback.tb_lineno))
        traceback = traceback.tb_next
    return sites
