from datetime import date, timedelta

from porpoise import branch, group, planned, shell, state, task, workflow


@task
def given(value):
    return value


@task
def later(day):
    return {"day": day + timedelta(days=1), "blob": b"x"}


@task
def shown(parts, times):
    return " ".join(f"{part['day'].isoformat()} {part['blob'].decode()}{times}" for part in parts)


@task
def add(a, b):
    return a + b


@group
def shifted(day):
    return later(day)


@group
def inner(month, base):
    return add(month, base)


@group
def outer(region):
    return inner.map(region["months"], base=region["base"])


@group
def doubled(numbers):
    return twice.map(numbers)


@task
def twice(n):
    return 2 * n


@group
def named(item):
    return shell('echo "name=$NAME" >> "$PORPOISE_OUTPUT"', env={"NAME": item["name"]})["name"]


@group
def pair(n):
    return {"size": branch(n > 1, lambda: given("big"), lambda: "small"), "list": given([n, add(n, 1)])}


@workflow
def groups():
    two = given(2)
    regions = given([{"base": 10, "months": [1, 2]}, {"base": 20, "months": [1]}])
    nested, made = outer.map(regions), pair(two)
    state.save(seen=two)
    return {
        "days": shown(shifted.map([date(2030, 1, 1), date(2030, 1, 2)]), two),
        "nested": given(nested),
        "chained": given(doubled.map(nested)),
        "names": named.map([{"name": "a"}, {"name": "b"}]),
        "chosen": branch(made["size"] == "big", lambda: given(made["size"]), lambda: "other"),
        "second": twice.map(made["list"])[1],
        "planned": planned(given({"outputs": {"word": "made"}, "tasks": {"a": {"noop": {}}}}))["word"],
        "skipped": given.options(if_="false")({"a": 1})["a"],
        "seen": given(state.get("seen", 0)),
    }
