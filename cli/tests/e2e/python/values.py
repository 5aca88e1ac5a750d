"""Each value must arrive as it left, by every way that it can take. The tasks assert that themselves."""

import tempfile
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

from porpoise import branch, shell, task, workflow

Point = namedtuple("Point", "x y")


class Colour(Enum):
    RED = "red"


@dataclass
class Batch:
    day: date
    rows: list


def nested(depth):
    return [nested(depth - 1)] if depth else "bottom"


def samples():
    return [
        *[None, True, 0, -(2**63), 2**64 - 1, 2**64, -(2**200), 1.0, -0.0, 1e-7, 1e300, float("nan"), float("-inf")],
        *["", "007", "null", "a\r\nb\0\x7f\x85\u2028\ufeff", "销售 🐬", "\udcff", "${{ params.x }} $${{", b"\0\xff"],
        *[[], {}, (), (1, [2, (3,)]), {1, 2}, frozenset({3}), nested(18), nested(40), nested(100)],
        {"z": 1, "a": {"y": [{"q": 1, "b": 2}], "b": 2}},
        {1: "a", (2, 3): None, None: 0},
        {"": 0, "<<": {"a": 1}, "x-y": 1, "1": 2, "1.0": 3},
        {"${{ k }}": 1, "k" * 2000: 2},
        {"$artifact": "0" * 64},
        {"$porpoise": "pickle", "$artifact": "0" * 64},
        [{"$porpoise": "page", "value": [1], "start": 0}, {"$porpoise.items": 1}],
        *[date(2026, 1, 2), time(1, 2, 3, 4), timedelta(-1, 2, 3), Decimal("1.10"), UUID(int=7), 1j],
        datetime(2026, 1, 2, 3, tzinfo=timezone(timedelta(hours=-5))),
        datetime(2026, 1, 2, 3, tzinfo=timezone(timedelta(hours=1), "CET")),
        *[Point(1, 2), Colour.RED, Batch(date(2026, 1, 2), [b"x"]), OrderedDict(b=1, a=2), Path("/no/such/file")],
    ]


@task
def make(at):
    return samples()[at]


@task
def make_all():
    return {"all": samples(), "plain": [{"z": 1, "a": 2}]}


@task
def same(value):
    return value


@task
def check(value, at):
    assert repr(value) == repr(samples()[at]), value


@task
def check_all(values):
    assert list(map(repr, values)) == list(map(repr, samples()))


@workflow
def every_way():
    for at, sample in enumerate(samples()):
        check(sample, at)
        check(make(at), at)
    check_all(make.map(range(len(samples()))))
    check_all(same.map(same.map(samples())))
    check_all(same.map(make_all()["all"]))


@task
def write():
    Path("out/empty").mkdir(parents=True)
    Path("out/run.sh").write_text("#!/bin/sh")
    Path("out/run.sh").chmod(0o755)
    elsewhere = Path(tempfile.mkdtemp(), "销售.csv")
    elsewhere.write_text("a,b")
    return {"folder": Path("out"), "files": [elsewhere], "shared": Path("/etc")}


@task
def write_one(text):
    Path("part.txt").write_text(text)
    return Path("part.txt")


@task
def read(found, parts):
    assert sorted(it.name for it in found["folder"].iterdir()) == ["empty", "run.sh"]
    assert (found["folder"] / "run.sh").stat().st_mode & 0o100
    assert found["shared"] == Path("/etc")
    return [(it.name, it.read_text()) for it in found["files"] + parts]


@workflow
def paths():
    read(same(write()), same.map(write_one.map(["one", "two"])))


@task
def texts(count, size):
    return Batch(date(2026, 1, 2), [f"{at:0{size}}" for at in range(count)])


@task
def grow(text, times):
    return text * times


@task
def verify(grown, size):
    assert all(text == f"{at:0{size}}" * (len(text) // size) for at, text in enumerate(grown))
    return [len(grown), sum(map(len, grown))]


@workflow
def large(count: int, size: int, times: int):
    batch = texts(count, size)
    branch(batch.rows, lambda: verify(grow.map(batch.rows, times), size))
    shell('echo "day=$DAY" >> "$PORPOISE_OUTPUT"', env={"DAY": batch.day})
