"""DataFrames through a fan-out: porpoise run examples/dataframes.py -p orders=50000

The worker installs pandas, so it is imported inside the tasks and is not needed to trace this file.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from porpoise import task, workflow

if TYPE_CHECKING:
    from pandas import DataFrame

REGIONS = ["africa", "americas", "asia", "europe"]


@task(retry=2)
def extract(orders: int) -> DataFrame:
    import pandas as pd

    ids = pd.Series(range(orders))
    return pd.DataFrame(
        {
            "region": pd.Categorical.from_codes(ids % len(REGIONS), REGIONS),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(ids % 7, unit="D"),
            "cents": 100 + ids * 37 % 900,
        }
    )


@task
def by_region(sales: DataFrame) -> list[DataFrame]:
    return [part for _, part in sales.groupby("region", observed=True)]


@task
def daily(sales: DataFrame) -> DataFrame:
    print(len(sales), "orders in", sales["region"].iloc[0])
    return sales.groupby(["region", "day"], observed=True, as_index=False)[["cents"]].sum()


@task
def report(parts: list[DataFrame]) -> dict[str, int]:
    import pandas as pd

    table = pd.concat(parts).pivot(index="day", columns="region", values="cents")
    print(table)
    return {str(region): int(cents) for region, cents in table.sum().items()}


@workflow(defaults={"requirements": ["pandas>=2.2"]})
def dataframes(orders: int = 10_000) -> None:
    """Sums each region's sales by day, in a task of its own."""
    report(daily.map(by_region(extract(orders))))
