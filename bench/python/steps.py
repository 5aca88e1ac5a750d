"""The functions that Porpoise calls in the benchmark."""

import time


def add(inputs: list[int]) -> int:
    return 1 + sum(inputs)


def now() -> float:
    return time.time()
