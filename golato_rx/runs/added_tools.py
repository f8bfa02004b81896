"""Tools that a user's stage put in a request, and that the run does not have."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from reactivex import Observable

from golato_rx.loop.after_step import after_step
from golato_rx.loop.loop import Stage
from golato_rx.loop.prepare import prepare
from golato_rx.tools.registry import ToolRegistry
from golato_rx.tools.tool import tool_info
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Event, StepRequest
from golato_rx.values.request import ToolLike


def with_added_tools(stages: Sequence[Stage], registry: ToolRegistry, is_shared: bool) -> list[Stage]:
    """`stages`, with the tools that they add lent to `registry` for one step, so that what was offered is what runs."""
    proposed: list[ToolLike] = []
    lent: list[ToolLike] = []

    def remember(step: StepRequest) -> None:
        proposed[:] = step.request.tools

    def lend(step: StepRequest) -> None:
        for tool in [each for each in step.request.tools if callable(each) and each not in proposed]:
            info = tool_info(tool)
            if (own := registry.get(info.name)) is not None:
                if _behaviour(own) != _behaviour(tool):
                    raise OptionsError(f"a stage offers another {info.name!r} than the run's own: give it another name")
            elif is_shared or info.approval:  # A run that resumes on an approval begins with no request.
                raise OptionsError(f"a stage offers {info.name!r}, which the run's registry lacks: give it to the run")
            else:
                registry.add(tool)
                lent.append(tool)

    def take_back(_: Event) -> None:
        while lent:
            registry.remove(lent.pop())

    def stage(step: Observable[Event]) -> Observable[Event]:
        return after_step(prepare(lend)(step), take_back)

    return [prepare(remember), *stages, stage]


def _behaviour(tool: ToolLike) -> object:
    """All of a tool but how it is described."""
    info = tool_info(tool)
    return inspect.unwrap(tool) if callable(tool) else tool, info.approval, info.timeout
