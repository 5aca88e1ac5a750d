"""The function that Porpoise calls in the benchmark."""


def add(inputs: list[int]) -> int:
    return 1 + sum(inputs)
