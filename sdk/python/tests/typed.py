"""For `mypy --strict`, which reports each `ignore` that hides no error."""

import asyncio

from porpoise import Client, Task, branch, concat, run, secret, shell, task, workflow


@task(retry=3)
def extract(day: str) -> list[int]:
    return [len(day)]


@task
def square(n: int, offset: int = 0) -> int:
    return n * n + offset


@task
def total(squares: list[int]) -> int:
    return sum(squares)


@task(env={"TOKEN": secret("token")})
async def fetch(n: int) -> int:
    return n


@workflow(schedule="0 2 * * *")
def sales(day: str = "2026-01-01") -> None:
    count = total(square.map(extract(day)))
    square.options(name="again", needs=[count]).map(fetch.map([1]), offset=fetch(2))
    square(branch(count > 1, lambda: square(count), lambda: 0))
    extract(concat(day, run.id, shell("true")["a"]))


def right() -> Task[[str], list[int]]:
    asyncio.run(fetch(1))
    Client().start(sales, {"day": "2026-01-02"}).wait().result("total")
    return extract


def wrong() -> None:
    extract(1)  # type: ignore[arg-type]
    fetch("1")  # type: ignore[arg-type]
    total(square(1))  # type: ignore[arg-type]
    square.map(["1"])  # type: ignore[list-item]
    square.map([1], offset="1")  # type: ignore[arg-type]
    square.options(retries=1)  # type: ignore[call-arg]
    square(branch(True, lambda: square(1)))  # type: ignore[arg-type]
    sales(day=1)  # type: ignore[arg-type]
