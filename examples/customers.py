"""A model for each customer: porpoise run examples/customers.py

One customer has too little history. Its failure holds up no other, and the report says who is missing.
"""

from __future__ import annotations

from dataclasses import dataclass

from porpoise import group, task, workflow

SALES = {"north": [10, 12, 14, 16, 19], "new": [7], "south": [30, 27, 24, 21, 18]}


@dataclass
class Model:
    start: float
    slope: float


@task
def customers() -> list[str]:
    return list(SALES)


@task
def prepare(customer: str) -> list[int]:
    return SALES[customer]


@task
def train(history: list[int]) -> Model:
    """Fits a line to all months but the last."""
    if len(history) < 3:
        raise ValueError(f"{len(history)} month of history is too little")
    known = history[:-1]
    return Model(known[0], (known[-1] - known[0]) / (len(known) - 1))


@task
def score(model: Model, history: list[int]) -> float:
    """How far off it is for the last month."""
    return abs(model.start + model.slope * (len(history) - 1) - history[-1])


@group(limit=8, allow_failure=True)
def forecast(customer: str) -> float:
    history = prepare(customer)
    return score(train(history), history)


@task(when="finished")
def report(names: list[str], errors: list[float]) -> dict[str, float | None]:
    """A customer whose group has failed has `None`."""
    return dict(zip(names, errors))


@workflow
def forecasts() -> dict[str, object]:
    """Prepares, trains and scores for each customer by itself."""
    names = customers()
    return {"errors": report(names, forecast.map(names))}
