"""The same service as `service.js`, in Python."""

import asyncio
import subprocess
from collections.abc import Callable
from typing import TypedDict

import restate


class Task(TypedDict):
    inputs: list[int]
    script: str | None


class Shape(TypedDict):
    widths: list[int]
    script: str | None


# With the type given, the SDK does not inspect the function at each step.
RETURNS_NUMBER = restate.RunOptions(type_hint=int)


async def work(task: Task) -> int:
    """A coroutine, since the SDK would hand a plain function to a thread."""
    if task["script"] is not None:
        await asyncio.to_thread(subprocess.run, ["sh", "-c", task["script"]], check=True, capture_output=True)
    return 1 + sum(task["inputs"])


async def walk(shape: Shape, begin: Callable[[Task], restate.RestateDurableFuture[int]]) -> int:
    """Runs the layers in turn and the tasks of each at once, and returns the last task's result."""
    results: list[int] = []
    for width in shape["widths"]:
        layer = [begin({"inputs": results, "script": shape["script"]}) for _ in range(width)]
        if width > 1:
            await restate.gather(*layer)
        results = [await task for task in layer]
    return results[-1]


async def perform(_: restate.Context, task: Task) -> int:
    return await work(task)


async def inline(context: restate.Context, shape: Shape) -> int:
    return await walk(shape, lambda task: context.run_typed("", work, RETURNS_NUMBER, task))


async def dispatched(context: restate.Context, shape: Shape) -> int:
    return await walk(shape, lambda task: context.service_call(perform_handler, task))


tasks, runs = restate.Service("tasks"), restate.Service("runs")
perform_handler = tasks.handler()(perform)
runs.handler()(inline)
runs.handler()(dispatched)
app = restate.app([runs, tasks])
