"""Starts and follows runs of its own workflow, on the one gateway that is running."""

import time
from datetime import date
from fractions import Fraction
from pathlib import Path
from unittest import TestCase

from porpoise import Client, ClientError, RunFailed, shell, task, workflow


@task
def work(day, pause):
    print("working on", day, flush=True)
    time.sleep(pause)
    return (day, 1 / (day.day - 1))


@task
def make(kind):
    Path("a.txt").write_text("a")
    return {"bytes": b"\0", "large": ["x" * 1000] * 2000, "file": Path("a.txt"), "pickle": Fraction(1, 3)}[kind]


@workflow
def daily(day: date, pause: int = 0):
    work(day, pause)
    make.map(["bytes", "large", "file"])
    make.options(name="pickled")("pickle")
    make.options(name="empty").map([])
    shell('echo a=1 >> "$PORPOISE_OUTPUT"')


if __name__ == "__main__":
    test, client = TestCase(), Client()
    run = client.start(daily, {"day": date(2026, 1, 3)}, idempotency_key="once").wait()
    test.assertEqual(client.start("daily", {"day": "2026-01-03"}, idempotency_key="once").id, run.id)
    test.assertEqual(client.run(run.id[-8:]).state, "succeeded")
    test.assertEqual(run.result("work"), (date(2026, 1, 3), 0.5))
    test.assertEqual(run.logs("work"), "working on 2026-01-03\n")
    raw, large, file = run.result("make")
    test.assertEqual((raw, large, file.name, file.read_text()), (b"\0", ["x" * 1000] * 2000, "a.txt", "a"))
    test.assertEqual([run.result(name) for name in ("make[0]", "empty", "shell")], [b"\0", [], {"a": "1"}])
    test.assertRaisesRegex(ClientError, "pickled Fraction", run.result, "pickled")
    test.assertEqual(run.result("pickled", unpickle=True), Fraction(1, 3))

    failing = client.start(daily, {"day": "2026-01-01"})
    test.assertRaisesRegex(RunFailed, "ended as failed.*work", failing.wait)
    test.assertRaisesRegex(ClientError, "ZeroDivisionError", failing.result, "work")

    slow = client.start(daily, {"day": "2026-01-03", "pause": 600})
    test.assertEqual(next(slow.follow("work"))[0], "w")
    test.assertRaises(TimeoutError, slow.wait, 0.05)
    test.assertEqual(slow.cancel().wait(check=False).state, "cancelled")

    test.assertRaisesRegex(ClientError, "`day` is required", client.start, daily)
    with test.assertRaises(ClientError) as refused:
        Client(client.url, "wrong").run(run.id)
    test.assertEqual((refused.exception.status, refused.exception.code), (401, "unauthenticated"))
    print("all is well")
