"""Branches, order, params and the other types of task."""

from __future__ import annotations

import asyncio
import os
from datetime import date, datetime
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
