"""The keys of the workflow format, for type checkers. The `porpoise` command checks their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict, Union

Duration = Union[str, timedelta]
File = Union[str, "PathLike[str]"]
Priority = Literal["highest", "high", "medium", "low", "lowest"]


class CommonKeys(TypedDict, total=False):
    name: str
    description: str
    needs: Sequence[object]
    when: Literal["success", "failure", "finished", "always", "all_succeeded"]
    if_: object
    for_each: object
    limit: int
    enabled: bool
    allow_failure: bool
    skip_code: int
    priority: Priority
    group: str
    pool: str
    env: Mapping[str, object]
    workdir: File
    artifacts: Sequence[File]
    interpreter: Sequence[File]
    requirements: Sequence[str] | File
    resources: Mapping[Literal["cpu", "memory", "gpu"], float | str]
    image: str
    retry: int | Mapping[str, object]
    timeout: Duration
    delay: Duration
    on_lost: Literal["retry", "fail"]
    poll: Duration | Mapping[Literal["every"], Duration]
    produces: str | Sequence[str]


class TaskKeys(CommonKeys, total=False):
    # An approval has `inputs` of its own, and no folder for these.
    inputs: Sequence[object]


class FunctionKeys(TaskKeys, total=False):
    fresh: bool


class WorkflowKeys(TypedDict, total=False):
    name: str
    description: str
    include: Sequence[File]
    tags: Sequence[str]
    priority: Priority
    group: str
    timezone: str
    params: Mapping[str, Any]
    files: Sequence[File]
    schedule: str | Mapping[str, object]
    triggered_by: str | Sequence[str] | Mapping[Literal["all", "any"], Sequence[str]]
    webhook: Mapping[str, object]
    concurrency: int | Mapping[str, object]
    on_failure: Literal["continue", "stop"]
    shared_with: Sequence[str] | Mapping[Literal["dependents", "child_runs"], Sequence[str]]
    deadline: Duration
    timeout: Duration
    defaults: Mapping[str, object]
    handlers: Mapping[Literal["failure", "success", "late"], object]
