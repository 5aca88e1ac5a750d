"""A plain module, which needs nothing of Porpoise."""

from typing import Any


def extract(day: str) -> list[dict[str, Any]]:
    print("reading", day)
    return [{"day": day, "amount": 12.5}, {"day": day, "amount": 30}]


async def total(rows: list[dict[str, Any]]) -> float:
    return float(sum(row["amount"] for row in rows))
