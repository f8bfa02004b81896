"""A set of tools that can change during a run."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from golato_rx.tools.tool import describe
from golato_rx.values.checks import as_tuple
from golato_rx.values.errors import OptionsError
from golato_rx.values.request import LiveTools, ProviderTool, ToolLike, as_provider_tools

_changing = threading.RLock()  # Sync tools change a registry from their own threads.


class ToolRegistry(LiveTools):
    """A run's tools, by name. It is read anew at each step, so a tool can add or remove others."""

    def __init__(self, tools: Iterable[ToolLike] = (), provider_tools: Sequence[ProviderTool] = ()) -> None:
        self._by_name: dict[str, ToolLike] = {}
        self.provider_tools = ()
        self.add(*as_tuple("tools", tools), *as_provider_tools(provider_tools))

    def add(self, *tools: ToolLike | ProviderTool) -> None:
        """Add tools. Adding one again does nothing; another tool of the same name is an `OptionsError`."""
        with _changing:
            for given in tools:
                if isinstance(given, ProviderTool):
                    name = given.name
                    known: object = next((each for each in self.provider_tools if each.name == name), None)
                    if known is None:
                        self.provider_tools += (given,)
                else:
                    name = describe(given).definition.name
                    known = self._by_name.setdefault(name, given)
                if known is not None and known != given:
                    raise OptionsError(f"two tools are named {name!r}")

    def remove(self, tool: str | ToolLike | ProviderTool) -> None:
        """Remove a tool, given itself or its name, if it is there."""
        if not isinstance(tool, str):
            tool = tool.name if isinstance(tool, ProviderTool) else describe(tool).definition.name
        with _changing:
            self._by_name.pop(tool, None)
            self.provider_tools = tuple(each for each in self.provider_tools if each.name != tool)

    def get(self, name: str) -> ToolLike | None:
        return self._by_name.get(name)

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    def __iter__(self) -> Iterator[ToolLike]:
        return iter(list(self._by_name.values()))

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, tool: object) -> bool:
        return tool in self._by_name if isinstance(tool, str) else tool in list(self)

    @overload
    def __getitem__(self, index: int) -> ToolLike: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ToolLike]: ...
    def __getitem__(self, index: int | slice) -> ToolLike | Sequence[ToolLike]:
        return list(self)[index]

    def __repr__(self) -> str:
        return f"ToolRegistry({self.names + [each.name for each in self.provider_tools]})"
