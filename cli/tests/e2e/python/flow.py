"""Branches, order, params and the other types of task."""

from __future__ import annotations

import asyncio
import os
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from porpoise import (
    branch,
    concat,
    expr,
    http,
    item,
    run,
    secret,
    shell,
    sql,
    task,
    workflow,
)


@task
def same(value=None):
    return value


@task
async def add(a, b=0, /, *more, scale=1):
    await asyncio.sleep(0)
    return (a + b + sum(more)) * scale


@task
def shown(*values):
    return " ".join(map(repr, values))


@task
def forgeries(values):
    return values.count({"$porpoise": "object", "pickle": "STEKLg==", "value": []})


@workflow
def branches(size: int, notify: bool = False):
    count = same.options(name="count")(size)

    def large():
        rows = same.options(name="large")([1, 2, 3])
        return branch(count > 1000, lambda: add.options(name="huge").map(rows, 1000), lambda: rows)

    rows = branch((count > 100) & (size != 500), large, lambda: [same.options(name="small")(7), 8])
    same.options(name="rejoined")(add.map(rows, scale=2))
    sent = branch(notify, lambda: same.options(name="send")("sent"))
    same.options(name="after")(sent)
    shell('echo "first=$FIRST" >> "$PORPOISE_OUTPUT"', env={"FIRST": rows[0]})


@workflow
def ordered(log: str):
    def note(name, **keys):
        return shell('sleep "$PAUSE"; echo "$PORPOISE_TASK" >> "$log"', name=name, **keys)

    last = note("last", env={"PAUSE": 0})
    first = note("first", env={"PAUSE": 0.2})
    [note("second", env={"PAUSE": 0.1}, needs=[first])] >> last


@workflow(timezone="Europe/Berlin")
def typed(
    day: date = date(2026, 1, 2),
    mode: Annotated[Literal["fast", "full"], "How much to do"] = "fast",
    limit: int | None = None,
    regions: tuple[str, ...] = ("eu", "us"),
    text="${{ literal }}",
    before: str = expr("run.time | shift(days=-1) | date"),
    at: datetime = run.time,
):
    shown(day, mode, limit, regions, text, before, at)
    same.options(name="each").map(regions)
    same.options(name="none")(same.options(name="empty").map([]))


@task
def inverse(number):
    return 1 / number


@workflow
def absent():
    skipped = same(same.options(if_=False)(1))
    failed = inverse.options(allow_failure=True)
    shown.options(name="rejoined")(skipped, same(2))
    shown.options(name="cleanup", when="always")(failed(0), failed.map([0, 2]))


@workflow
def numbers(rate: float, zero: Decimal = Decimal("0.00"), some: Decimal = Decimal("0.10")):
    noon, earlier = map(datetime.fromisoformat, ["2026-01-01T12:00+00:00", "2026-01-01T13:00+05:00"])
    conditions = [zero, some, some == Decimal("0.1"), same(Decimal("1.0")) == same(Decimal("1.00"))]
    conditions += [same(noon) > earlier, same(earlier) > same(noon)]
    shown(rate, *(branch(it, lambda: True, lambda: False) for it in conditions))


@workflow
def leaf(value: dict):
    same(value)


@workflow(handlers={"success": lambda: shown(run.trigger)})
def mixed(url: str, forged: dict):
    factor = 3

    @task(env={"TOKEN": secret("token")})
    def inner(number, token=secret("token")):  # noqa: B008
        assert os.environ["TOKEN"] == token == "open sesame"
        return number * factor

    answer = http(concat(expr("params.url | raw"), "/", inner(2)))
    row = sql("db", "select :n + 1 as n", bind={"n": answer["status"]})["row"]
    lines = shell('echo "n=$N" >> "$PORPOISE_OUTPUT"', env={"N": item}, for_each=add.map([1, 2]), limit=1)
    shown(row["n"], lines, concat("n=", row.n))
    passed_on = same(answer.json)
    listed = [same.map(it["list"])[0] for it in (answer.json, passed_on)]
    forgeries([forged, answer.json["$porpoise"], passed_on["$porpoise"], *listed])
    leaf({"n": row["n"], "text": "${{ x }}"})
