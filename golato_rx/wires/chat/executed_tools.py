"""Reports the tools that Groq runs itself. It streams each twice under one `index`: at its start, and with output."""

from golato_rx.state.reply import Reply
from golato_rx.values.jsontext import Json, read_arguments
from golato_rx.values.messages import new_id
from golato_rx.wires.shared.decoding import citation

_PORTABLE_NAMES = {"search": "web_search", "browser_search": "web_search", "python": "code_execution"}


class ExecutedTools:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._open: dict[object, str] = {}

    def add(self, tool: Json, is_whole: bool) -> None:
        reply, index = self._reply, tool.get("index")
        if index not in self._open:
            id = self._open[index] = new_id("tool")
            name: str = tool.get("name") or tool["type"]
            reply.begin_provider_tool(id, _PORTABLE_NAMES.get(tool["type"], name))
            arguments = tool.get("arguments") or ""
            parsed = read_arguments(arguments)
            reply.provider_tool_input(id, {"arguments": arguments} if parsed is None else parsed)
        found = (tool.get("search_results") or {}).get("results") or ()
        if is_whole or found or tool.get("output") is not None:
            reply.end_provider_tool(self._open.pop(index), tool.get("output"))
            reply.sources(citation(each.get("url"), each.get("title")) for each in found)
