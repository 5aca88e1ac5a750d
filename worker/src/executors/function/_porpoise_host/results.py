"""What a call returns or raises, as outputs or as a reason."""

from __future__ import annotations

import json
import os
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILES = os.environ["PORPOISE_FILES"]
MAX_OUTPUTS_BYTES = 1 << 20
MAX_DEPTH = 64

encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Refusal(Exception):
    """Fails the call with its text alone, since the user's code raised nothing."""


def check(value: Any, depth: int) -> tuple[str, str] | None:
    """Finds what JSON would refuse or change: the way to it, and what it is."""
    if value is None or isinstance(value, str):
        return None
    if isinstance(value, int):
        return None if -(1 << 63) <= value < 1 << 64 else ("", "an integer beyond 64 bits")
    if isinstance(value, float):
        return None if value - value == 0 else ("", f"the number {value}")
    if not isinstance(value, (dict, list, tuple)):
        return "", f"of the type {type(value).__qualname__}"
    if depth == MAX_DEPTH:
        raise Refusal(f"the result is nested more than {MAX_DEPTH} deep, or holds itself")
    is_object = isinstance(value, dict)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if is_object and not isinstance(key, str):
            return "", f"a dict with a key of the type {type(key).__qualname__}"
        found = check(item, depth + 1)
        if found:
            return f"[{key!r}]{found[0]}", found[1]
    return None


def outputs(result: Any) -> bytes:
    if result is None:
        return b'{"result":null}'
    advice = "write it to a file in `artifacts`, or use the package's `@task`, which does that"
    found = check(result, 0)
    if found:
        raise Refusal(f"result{found[0]} is {found[1]}, which JSON cannot hold: convert it, {advice}")
    try:
        data = b'{"result":%b}' % encode(result).encode()
    except UnicodeEncodeError:
        raise Refusal("the result holds a text with a lone surrogate, which is not Unicode") from None
    if len(data) > MAX_OUTPUTS_BYTES:
        raise Refusal(f"the result is {len(data)} bytes, over the limit of 1 MiB for outputs: {advice}")
    return data


def say(text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        while data:
            data = data[os.write(2, data) :]
    except OSError:
        pass  # The call has closed its own log.


def explain(error: BaseException, module: str) -> str:
    """Logs the traceback, from the user's first frame on, and returns the reason."""
    if isinstance(error, Refusal):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") in (__package__, "asyncio"):
        frames = frames.tb_next
    say("".join(traceback.format_exception(type(error), error, frames)).replace(f'File "{FILES}/', 'File "'))
    if isinstance(error, SystemExit):
        return f"SystemExit: it called sys.exit({error.code!r}) in place of returning"
    try:
        message = str(error)[:MAX_OUTPUTS_BYTES // 4]
    except Exception:  # noqa: BLE001
        message = ""
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    if isinstance(error, ModuleNotFoundError):
        is_own = f"{module}.".startswith(f"{error.name}.")
        reason += "; list its file in the workflow's `files`" if is_own else "; name it in `requirements` or `files`"
    return reason
