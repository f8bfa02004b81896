"""Tools that a user's stage put in a request, and that the run does not have."""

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
    lending = _Lending(registry, is_shared)
    return [prepare(lending.remember), *stages, lending.stage]


class _Lending:
    def __init__(self, registry: ToolRegistry, is_shared: bool) -> None:
        self._registry, self._is_shared = registry, is_shared
        self._proposed: Sequence[ToolLike] = ()
        self._lent: list[ToolLike] = []

    def remember(self, step: StepRequest) -> None:
        self._proposed = step.request.tools

    def stage(self, step: Observable[Event]) -> Observable[Event]:
        return after_step(prepare(self._lend)(step), self._take_back)

    def _lend(self, step: StepRequest) -> None:
        if step.request.tools is self._proposed:
            return
        for tool in [each for each in step.request.tools if callable(each) and each not in self._proposed]:
            info = tool_info(tool)
            if (own := self._registry.get(info.name)) is not None:
                if _behaviour(own) != _behaviour(tool):
                    raise OptionsError(f"a stage offers another {info.name!r} than the run's own: give it another name")
            elif self._is_shared or info.approval:  # A run that resumes on an approval begins with no request.
                raise OptionsError(f"a stage offers {info.name!r}, which the run's registry lacks: give it to the run")
            else:
                self._registry.add(tool)
                self._lent.append(tool)

    def _take_back(self, _: Event) -> None:
        while self._lent:
            self._registry.remove(self._lent.pop())


def _behaviour(tool: ToolLike) -> object:
    """All of a tool but how it is described."""
    info = tool_info(tool)
    return inspect.unwrap(tool) if callable(tool) else tool, info.approval, info.timeout
