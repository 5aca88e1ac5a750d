"""The task types that are not functions. Each gives a future of its outputs.

Their texts are the format's, and so may hold `${{ }}`. A future can stand wherever an expression can.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from porpoise._future import current
from porpoise._task import located

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from porpoise._keys import CommonKeys, File, TaskKeys
    from porpoise._workflow import Workflow


def step(type: str, body: object, /, **keys: Unpack[TaskKeys]) -> Any:
    """A task of any type, with its body as in a workflow file: `step("spark", {"app": "job.py"})`."""
    return current(f"a `{type}` task").other(type, body, located(keys))


def _given(**body: object) -> dict[str, object]:
    return {key: value for key, value in body.items() if value is not None}


def shell(script: str, **keys: Unpack[TaskKeys]) -> Any:
    """A script. Give it futures through `env`."""
    return step("shell", script, **keys)


def noop(**keys: Unpack[TaskKeys]) -> Any:
    """A task that does nothing."""
    return step("noop", {}, **keys)


def http(
    url: str,
    *,
    method: str | None = None,
    query: Mapping[str, object] | None = None,
    headers: Mapping[str, object] | None = None,
    json: object = None,
    form: Mapping[str, object] | None = None,
    body: str | None = None,
    expect: object = None,
    into: File | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A request. Its outputs are `status`, `headers`, `body` and `json`."""
    request = _given(url=url, method=method, query=query, headers=headers, json=json, form=form, body=body)
    return step("http", {**request, **_given(expect=expect, into=into)}, **keys)


def sql(
    connection: str,
    query: str | Sequence[str],
    *,
    bind: Mapping[str, object] | None = None,
    transaction: bool | None = None,
    result: int | None = None,
    max_rows: int | None = None,
    into: File | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A query, on the database whose URL is in the secret `connection`. Its outputs are `rows`, `row` and `count`."""
    more = _given(bind=bind, transaction=transaction, result=result, max_rows=max_rows, into=into)
    return step("sql", {"connection": connection, "query": query, **more}, **keys)


def procedure(
    connection: str,
    call: str,
    *,
    bind: Mapping[str, object] | None = None,
    outputs: Sequence[str] | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A call of a stored procedure. Its outputs are the OUT values."""
    return step("procedure", _given(connection=connection, call=call, bind=bind, outputs=outputs), **keys)


def approval(
    message: str | None = None,
    *,
    approvers: Sequence[str] | None = None,
    required: int | None = None,
    not_starter: bool | None = None,
    inputs: Mapping[str, object] | None = None,
    **keys: Unpack[CommonKeys],
) -> Any:
    """A wait for people. Its outputs are `by` and `comment`, and with any of the four keys `approvers` and `inputs`."""
    body = _given(message=message, approvers=approvers, required=required, not_starter=not_starter, inputs=inputs)
    return step("approval", body, **keys)


def child(workflow: Workflow[...] | str, params: Mapping[str, object] | None = None, **keys: Unpack[TaskKeys]) -> Any:
    """A run of another workflow. Its output is `run_id`."""
    return current("a child run").child(workflow, {} if params is None else params, located(keys))
