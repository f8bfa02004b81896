"""Letting a run call the tools that a user's stage has put in a request."""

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
    """Wrap `stages` so that the tools which they add are in `registry` for that step: what was offered then runs."""
    added = _AddedTools(registry, is_shared)
    return [prepare(added.remember), *stages, added.stage]


class _AddedTools:
    """Compares a request's tools before and after the user's stages, and registers the new ones until the step ends."""

    def __init__(self, registry: ToolRegistry, is_shared: bool) -> None:
        self._registry, self._is_shared = registry, is_shared
        self._proposed: Sequence[ToolLike] = ()
        self._added: list[ToolLike] = []

    def remember(self, step: StepRequest) -> None:
        self._proposed = step.request.tools

    def stage(self, step: Observable[Event]) -> Observable[Event]:
        return after_step(prepare(self._add)(step), self._remove)

    def _add(self, step: StepRequest) -> None:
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
                self._added.append(tool)

    def _remove(self, _: Event) -> None:
        while self._added:
            self._registry.remove(self._added.pop())


def _behaviour(tool: ToolLike) -> object:
    """Give all that matters of a tool apart from its description."""
    info = tool_info(tool)
    return inspect.unwrap(tool) if callable(tool) else tool, info.approval, info.timeout
