"""Lines and columns in the author's files."""

from __future__ import annotations

import ast
import linecache
from functools import cache
from types import CodeType
from typing import NamedTuple

from porpoise._context import Site


class Place(NamedTuple):
    file: str
    # Both from 1. The column is in characters.
    line: int
    column: int


def place_of(site: Site, key: str = "") -> Place:
    """The keyword or parameter `key` of the call or definition at `site`, or else the site itself."""
    file = site.code.co_filename
    positions, instruction = _positions(site.code), site.offset // 2
    line, offset = positions[instruction] if 0 <= instruction < len(positions) else (None, None)
    is_definition = site.offset < 0
    named = _names(file).get((line or site.line, key, is_definition), [])
    # Several calls on one line may have the keyword, and the site's own starts where the site does.
    found = next((it for start, it in named if start == offset), named[0][1] if named else None)
    line, offset = found or (line or site.line, offset)
    text = linecache.getline(file, line)
    before = (
        text[: len(text) - len(text.lstrip())] if offset is None else text.encode()[:offset].decode(errors="ignore")
    )
    return Place(file, line, len(before) + 1)


@cache
def _positions(code: CodeType) -> list[tuple[int | None, int | None]]:
    """The line and byte of each instruction. Python knows them from 3.11 on."""
    return [(line, start) for line, _, start, _ in getattr(code, "co_positions", list)()]


@cache
def _names(file: str) -> dict[tuple[int, str, bool], list[tuple[int, tuple[int, int]]]]:
    """Where keywords and parameters are, by the line on which their call or definition starts."""
    found: dict[tuple[int, str, bool], list[tuple[int, tuple[int, int]]]] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        named: list[ast.keyword] | list[ast.arg]
        if isinstance(node, ast.Call):
            line, named = node.lineno, node.keywords
        elif isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            named = [it for it in ast.walk(node.args) if isinstance(it, ast.arg)]
        else:
            continue
        for it in named:
            key = (line, it.arg or "**", isinstance(node, ast.FunctionDef))
            found.setdefault(key, []).append((node.col_offset, (it.lineno, it.col_offset)))
    return found
