"""Making each step's request from the run's history."""

from collections.abc import Sequence
from dataclasses import replace

from golato_rx.state.run_state import RunState
from golato_rx.tools.tool import definitions
from golato_rx.values.history import RunMessages, repaired
from golato_rx.values.messages import Message
from golato_rx.values.request import LiveTools, Request, ToolDefinition
from golato_rx.values.schema import schema_of


class Requests:
    """Makes a run's requests. Their messages come from the history, and all else from `first`.

    `model_forces_a_tool` is set once an attempt has shown that the model's own options force a tool.
    """

    model_forces_a_tool = False

    def __init__(self, first: Request, state: RunState) -> None:
        self.first = first
        self._state = state
        self._known: list[Message] = []
        self._sendable = RunMessages()

    def next(self) -> Request:
        first = self.first
        tools, provider_tools, options = first.tools, first.provider_tools, first.options
        if isinstance(tools, LiveTools) and tools.provider_tools:
            provider_tools = (*provider_tools, *[each for each in tools.provider_tools if each not in provider_tools])
        if self._state.final is not None:  # A forced choice binds only the first step, or no answer could follow.
            if options.forces_a_tool:
                options = replace(options, tool_choice=None)
            if options.tool_choice is None and self.model_forces_a_tool:
                options = replace(options, tool_choice="auto")
        messages = self.messages()
        rest = first.output, options, first.session_id
        return Request(
            messages,
            first.system,
            tuple(tools),
            provider_tools,
            *rest,
            hint=first.hint or "run",
            instruct=first.instruct,
        )

    def messages(self) -> Sequence[Message]:
        """Give the history as it can be sent. While it only grows, the wires' work on its start is kept."""
        history, known = self._state.history, self._known
        if known and history[: len(known)] == known:
            self._sendable = self._sendable.extended(history[len(known) :])
        else:
            whole = RunMessages(history)  # Its memo then tells the wire that it needs no repair.
            self._sendable = whole if (mended := repaired(whole)) is whole else RunMessages(mended)
        self._known = history.copy()
        return self._sendable


def with_originals(request: Request, proposed: Request) -> Request:
    """Restore the functions and the output type of a request, which a stage's trip through JSON made into schemas."""
    if isinstance(request.output, dict) and proposed.output is not None and not isinstance(proposed.output, dict):
        request = replace(request, output=proposed.output) if request.output == schema_of(proposed.output) else request
    if request.instruct is None and proposed.instruct is not None:
        request = replace(request, instruct=proposed.instruct)
    if request.hint is None:  # It is not stored, and a stage that builds its own request knows nothing of it.
        request = replace(request, hint=proposed.hint)
    if request.tools != proposed.tools:
        originals = dict(zip(definitions(proposed.tools), proposed.tools, strict=True))
        tools = [originals.get(each, each) if isinstance(each, ToolDefinition) else each for each in request.tools]
        request = replace(request, tools=tools)
    return request
