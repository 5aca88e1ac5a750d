"""The standard library's values that JSON lacks and that travel as text."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

# Python refuses to convert integers of some thousands of digits.
_MAX_BITS = 2000


def _read_datetime(text: str) -> datetime:
    # Before 3.11, Python reads neither `Z` nor a fraction of any length.
    text = re.sub(r"\.(\d+)", lambda found: "." + found[1].ljust(6, "0")[:6], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


READERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": _read_datetime,
    "timedelta": lambda text: timedelta(*map(int, text.split())),
    "path": Path,
}

_WRITERS: dict[type, Callable[[Any], str]] = {
    int: str,
    float: repr,
    Decimal: str,
    UUID: str,
    date: date.isoformat,
    time: time.isoformat,
    datetime: datetime.isoformat,
    timedelta: lambda span: f"{span.days} {span.seconds} {span.microseconds}",
}


def write(value: object) -> tuple[str, str] | None:
    """Its kind and its text, unless the text would lose something, such as the name of a time zone."""
    writer = _WRITERS.get(type(value))
    if writer is None or (isinstance(value, int) and value.bit_length() > _MAX_BITS):
        return None
    kind, text = type(value).__name__.lower(), writer(value)
    return (kind, text) if repr(READERS[kind](text)) == repr(value) else None


def comparable(value: object) -> object:
    """An equal value, whose JSON the gateway compares as Python would compare the value."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(timezone.utc)
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value:
        return float(value)
    return value
