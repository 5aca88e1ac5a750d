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
    query: str | Sequence[str] | None = None,
    *,
    file: File | None = None,
    assert_: str | None = None,
    bind: Mapping[str, object] | None = None,
    transaction: bool | None = None,
    result: int | None = None,
    max_rows: int | None = None,
    into: File | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A query, on the database whose URL is in the secret `connection`. Its outputs are `rows`, `row` and `count`."""
    script = _given(connection=connection, query=query, file=file, bind=bind, transaction=transaction)
    rows = _given(result=result, max_rows=max_rows, into=into, **{"assert": assert_})
    return step("sql", {**script, **rows}, **keys)


def load(
    connection: str,
    path: File,
    table: str,
    *,
    query: str | Sequence[str] | None = None,
    bind: Mapping[str, object] | None = None,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    null_text: str | None = None,
    assert_: str | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """Loads a CSV or JSON Lines file into a table, after `query` and in its transaction. Its output is `count`."""
    body = _given(connection=connection, query=query, bind=bind, load=path, table=table, columns=columns)
    more = _given(delimiter=delimiter, null_text=null_text, **{"assert": assert_})
    named: TaskKeys = {"name": "load", **keys}
    return step("sql", {**body, **more}, **named)


def dbt(
    project: File,
    *,
    select: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    profiles_dir: File | None = None,
    target: str | None = None,
    vars: Mapping[str, object] | None = None,
    full_refresh: bool | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A dbt project, with a task for each of its models, seeds and snapshots."""
    body = _given(project=project, select=select, exclude=exclude, profiles_dir=profiles_dir, target=target)
    return step("dbt", {**body, **_given(vars=vars, full_refresh=full_refresh)}, **keys)


def email(
    connection: str,
    to: str | Sequence[str],
    subject: str,
    text: str | None = None,
    *,
    html: str | None = None,
    from_: str | None = None,
    cc: str | Sequence[str] | None = None,
    bcc: str | Sequence[str] | None = None,
    attach: File | Sequence[File] | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """An e-mail, through the server whose URL is in the secret `connection`. Its output is `message_id`."""
    body = _given(connection=connection, to=to, cc=cc, bcc=bcc, subject=subject, text=text, html=html, attach=attach)
    return step("email", {**body, **_given(**{"from": from_})}, **keys)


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
    """A run of another workflow. Its outputs are `run_id` and those of that workflow."""
    return current("a child run").child(workflow, {} if params is None else params, located(keys))


def planned(
    definition: object,
    params: Mapping[str, object] | None = None,
    *,
    allow: Mapping[str, Sequence[str]] | None = None,
    **keys: Unpack[TaskKeys],
) -> Any:
    """A run of a graph that a task has decided: a future of a workflow file, as text or as a dict."""
    return current("a planned run").planned(definition, allow, {} if params is None else params, located(keys))
