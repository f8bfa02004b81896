"""Tools that a user's stage put in a request, and that the run does not have."""

import functools
import inspect
from collections.abc import Sequence

from reactivex import Observable

from golato_rx.loop.loop import Stage
from golato_rx.loop.step import staged
from golato_rx.reactive.link import Link
from golato_rx.tools.registry import ToolRegistry
from golato_rx.tools.tool import tool_info
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Event, StepRequest
from golato_rx.values.request import ToolLike


def added_tools(registry: ToolRegistry, is_shared: bool) -> Stage:
    """Lends `registry` the tools that earlier stages add, for one step, so that what was offered is what runs."""
    return lambda step: staged(step, functools.partial(_Lending, is_shared=is_shared), registry)


class _Lending(Link[Event, Event]):
    stays_on_loop = True

    def __init__(self, step: Observable[Event], registry: ToolRegistry, is_shared: bool) -> None:
        super().__init__(step)
        self._registry, self._is_shared = registry, is_shared
        self._proposed = tuple(registry)
        self._lent: list[ToolLike] = []

    def on_next(self, event: Event, /) -> None:
        if type(event) is StepRequest and event.request.tools != self._proposed:
            self.guard(self._lend, event.request.tools)
        self.emit(event)

    def _lend(self, tools: Sequence[ToolLike]) -> None:
        for tool in [each for each in tools if callable(each) and each not in self._proposed]:
            info = tool_info(tool)
            if (own := self._registry.get(info.name)) is not None:
                if _behaviour(own) != _behaviour(tool):
                    raise OptionsError(f"a stage offers another {info.name!r} than the run's own: give it another name")
            elif self._is_shared or info.approval:  # A run that resumes on an approval begins with no request.
                raise OptionsError(f"a stage offers {info.name!r}, which the run's registry lacks: give it to the run")
            else:
                self._registry.add(tool)
                self._lent.append(tool)

    def on_completed(self) -> None:
        for tool in self._lent:
            self._registry.remove(tool)
        self.complete()


def _behaviour(tool: ToolLike) -> object:
    """All of a tool but how it is described."""
    info = tool_info(tool)
    return inspect.unwrap(tool) if callable(tool) else tool, info.approval, info.timeout
