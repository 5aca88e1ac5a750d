"""Writes a traced workflow as YAML, in which each line comes from one place in the author's files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from porpoise._steps import Entry, Hole

# What JSON allows in a text, and YAML forbids there or takes for the end of a line.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def lines(entries: dict[str, Entry], indent: str = "") -> Iterator[tuple[str, Entry]]:
    for key, entry in entries.items():
        is_bare = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) and key.lower() not in ("null", "true", "false")
        start = f"{indent}{key if is_bare else _flow(key)}:"
        if isinstance(entry.value, dict) and any(isinstance(it, Entry) for it in entry.value.values()):
            yield start, entry
            yield from lines(entry.value, indent + "  ")
        else:
            yield f"{start} {_flow(entry.value)}", entry


def _flow(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_filled)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _filled(hole: Hole) -> str:
    return f"${{{{ {hole.source()} }}}}"
