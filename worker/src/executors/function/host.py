"""Starts the host of `function` tasks. The worker appends the sources of its package, so that it is one file."""

import os
import sys

PACKAGE = "_porpoise_host"


def start(sources: "list[tuple[str, str]]") -> None:
    """Each module imports only those before it."""
    if not getattr(sys.stdout, "write_through", True):
        # PYTHONUNBUFFERED was ignored, as under `-I`. What a call prints must be out before the next begins.
        os.execv(sys.executable, [sys.executable, "-u", *getattr(sys, "orig_argv", ["", __file__])[1:]])
    # Until the host has its imports: one of the workflow's files may have the name of a standard module that it needs.
    own = os.environ["PORPOISE_FILES"], os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry not in own]
    sys.modules[PACKAGE] = type(sys)(PACKAGE)
    for name, source in sources:
        module = sys.modules[f"{PACKAGE}.{name}"] = type(sys)(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        exec(compile(source, f"<porpoise {name}>", "exec"), vars(module))  # noqa: S102
    sys.modules[f"{PACKAGE}.calls"].main()
