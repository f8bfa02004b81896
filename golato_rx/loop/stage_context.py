"""What the stages of one run share. A stage is given only its step, so they find this in a context variable."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar

from golato_rx.tools.context import UnfinishedRun
from golato_rx.values.events import StepRequest


class StageContext:
    """It lets `prepare` and `run_tools` work together with the loop and with the supervision of a user's stages."""

    # The functions of `prepare(last=True)`. There is a list only while the loop is applying its stages.
    asked_last: list[Callable[[StepRequest], object]] | None = None
    # How many functions of `prepare` are at work, and when one last ended. They may take any time.
    preparing = 0
    prepared_at = 0.0

    def __init__(self) -> None:
        self.unfinished_runs: dict[str, UnfinishedRun] = {}  # Those that `as_tool` is to go on with, by call id.
        self._held_calls: dict[str, asyncio.Event] = {}

    def hold_call(self, call_id: str) -> asyncio.Event:
        """Note that a call's `ToolExecStart` has gone into a user's stage. Set the event when it comes out."""
        has_passed = self._held_calls[call_id] = asyncio.Event()
        return has_passed

    async def until_passed(self, call_id: str) -> None:
        """Wait until no stage holds the call's `ToolExecStart`, so that the run's record shows that the call began."""
        while (has_passed := self._held_calls.pop(call_id, None)) is not None:
            await has_passed.wait()

    def within(self, action: Callable[..., None], *args: object) -> None:
        """Run `action` with this as the current context."""
        token = current.set(self)
        try:
            action(*args)
        finally:
            current.reset(token)


current: ContextVar[StageContext | None] = ContextVar("stage_context", default=None)
