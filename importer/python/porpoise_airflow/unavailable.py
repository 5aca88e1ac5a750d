"""What only Airflow's servers could answer. Each use fails the task, and says so."""

from __future__ import annotations

from typing import Any, NoReturn

from .versions import find

# The keys of a context that come from Airflow's database.
KEYS = (
    "asset_state_store",
    "inlet_events",
    "prev_data_interval_end_success",
    "prev_data_interval_start_success",
    "prev_end_date_success",
    "prev_execution_date_success",
    "prev_start_date_success",
    "task_state_store",
    "triggering_asset_events",
    "triggering_dataset_events",
)


class NeedsAirflow(BaseException):
    """It is no `Exception`, so that neither Jinja nor a task's own handler can take it for a missing value."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs Airflow's servers, and was not carried over")


class Unavailable:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name}, which needs Airflow's servers>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NeedsAirflow(f"`{self._name}.{name}`")

    def _refuse(self, *_: object) -> NoReturn:
        raise NeedsAirflow(f"`{self._name}`")

    __str__ = __bool__ = __iter__ = __len__ = __getitem__ = __lt__ = __gt__ = __sub__ = __rsub__ = _refuse


class Supervisor:
    """Stands where a task of Airflow 3 sends its requests. Variables and connections come from the environment."""

    def __init__(self, task: Any) -> None:
        self.assets = {getattr(it, "name", None): it for it in [*task.inlets, *task.outlets]}

    def send(self, msg: Any) -> Any:
        kind, comms = type(msg).__name__, "sdk.execution_time.comms"
        if kind in ("GetVariable", "GetConnection"):
            name, section = (msg.key, "variables") if kind == "GetVariable" else (msg.conn_id, "connections")
            print(f"[porpoise: this task is not given {name!r}; to pass it, list it under `{section}` in the mapping file]")
            errors = find("ErrorType", "sdk.exceptions")
            missing = errors.VARIABLE_NOT_FOUND if kind == "GetVariable" else errors.CONNECTION_NOT_FOUND
            return find("ErrorResponse", comms)(error=missing)
        if kind == "GetAssetByName" and msg.name in self.assets:
            asset = self.assets[msg.name]
            uri, group = getattr(asset, "uri", msg.name), getattr(asset, "group", "asset")
            return find("AssetResult", comms)(name=msg.name, uri=uri, group=group, extra=getattr(asset, "extra", {}))
        if kind not in ("MaskSecret", "SetRenderedFields"):
            raise NeedsAirflow(f"the request {kind}")
        return None

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)
