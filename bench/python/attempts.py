"""The functions of the fault run. They write the ledger and take the lock as its scripts do."""

import asyncio
import fcntl
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


def plain(inputs: list[str], seconds: str, flaky: bool) -> str:
    """It waits in a child process, which shares the lock, and fails by a crash."""
    with attempt(inputs) as lock:
        if flaky and is_first():
            note("fail")
            os.kill(os.getpid(), signal.SIGKILL)
        subprocess.run(["sleep", seconds if is_first() else "0"], check=True, pass_fds=[lock])
    return result()


async def coroutine(inputs: list[str], seconds: str, flaky: bool) -> str:
    """It waits in its own process, and fails by an exception."""
    with attempt(inputs):
        if flaky and is_first():
            note("fail")
            raise RuntimeError("the first attempt fails on purpose")
        await asyncio.sleep(float(seconds) if is_first() else 0)
    return result()


@contextmanager
def attempt(inputs: list[str]) -> Iterator[int]:
    """Notes the start and the success of an attempt, and gives the descriptor of its lock."""
    note("start", *inputs)
    with open("{folder}/locks/{PORPOISE_RUN_ID}-{PORPOISE_TASK}".format_map(os.environ), "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("overlap")
        print("attempt", os.environ["PORPOISE_ATTEMPT"])
        yield lock.fileno()
        note("ok")


def note(event: str, *inputs: str) -> None:
    identity = "{PORPOISE_RUN_ID} {key} {PORPOISE_TASK} {PORPOISE_ATTEMPT}".format_map(os.environ)
    with open("{folder}/ledger".format_map(os.environ), "a") as ledger:
        ledger.write(" ".join([event, identity, *inputs]) + "\n")


def is_first() -> bool:
    return os.environ["PORPOISE_ATTEMPT"] == "1"


def result() -> str:
    return "{PORPOISE_RUN_ID}/{PORPOISE_TASK}/{PORPOISE_ATTEMPT}".format_map(os.environ)
