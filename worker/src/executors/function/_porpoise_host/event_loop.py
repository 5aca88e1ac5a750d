"""Runs async functions. `asyncio` is imported only for them."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import ThreadPoolExecutor
    from typing import Any


class EventLoop:
    """One loop serves all calls, since a module's clients and pools belong to the loop that first used them."""

    def __init__(self) -> None:
        self.loop: AbstractEventLoop | None = None
        self.executor: ThreadPoolExecutor | None = None
        self.left_tasks = False

    def run(self, awaitable: Any) -> Any:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if self.loop is None or self.loop.is_closed():
            self.loop, self.executor = asyncio.new_event_loop(), None
        loop = self.loop
        asyncio.set_event_loop(loop)
        if self.executor is None:
            self.executor = ThreadPoolExecutor()
            loop.set_default_executor(self.executor)
        threads = _thread._count()
        try:
            return loop.run_until_complete(awaitable)
        finally:
            # After `asyncio.run`, none of these would go on either.
            tasks = asyncio.all_tasks(loop)
            if tasks:
                self.left_tasks = True
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
            for callback in [*getattr(loop, "_scheduled", ()), *getattr(loop, "_ready", ())]:
                callback.cancel()
            if _thread._count() > threads:
                self.executor.shutdown()
                self.executor = None

    def forget_closed(self) -> None:
        """Lets `asyncio.get_event_loop` make a loop again, after a call has closed or unset its own."""
        policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
        state = getattr(policy, "_local", None)
        if state and (state._loop is None or state._loop.is_closed()):
            vars(state).clear()
