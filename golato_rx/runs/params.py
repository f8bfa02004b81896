"""The parameters that every entry point takes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from typing_extensions import TypedDict

from golato_rx.flows.resolve_files import FileResolver
from golato_rx.loop.loop import Stage
from golato_rx.loop.on_tool_batch_complete import OnToolBatchComplete
from golato_rx.structured.instruct import Instruct
from golato_rx.tools.context import BeforeInnerRequest, BeforeToolCall
from golato_rx.tools.invoke import OnToolCall
from golato_rx.tools.registry import ToolRegistry
from golato_rx.values.decisions import Approval
from golato_rx.values.events import Event
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.request import Options, ProviderTool, ToolLike

PlainPrompt: TypeAlias = str | UserMessage | None
Prompt: TypeAlias = PlainPrompt | Instruct[Any]


class ChatMessages(list[Message]):
    """Messages that are known to be a chat's, so that a run on them is marked for the provider's prompt cache."""


class Params(TypedDict, total=False):
    """The keywords of `observe`, `stream`, `generate`, `generate_sync`, `extract` and `as_tool`.

    - `messages`: earlier turns. `system`: the system prompt. `options`: laid over the model's own.
    - `tools` and `provider_tools`, or else `registry`. `deps` reaches tools through `ToolContext`.
    - `on_tool_call`, `before_tool_call`, `before_inner_request`, `tool_concurrency`: see `run_tools`.
    - `on_tool_batch_complete`: see that operator.
    - `approvals`: decisions by call id, to resume a run whose calls wait for an approval or an answer.
    - `stages`: your own, which wrap each step after the built-in ones.
    - `resume`: the stored events of a run that was cut off, in place of a prompt and `messages`. See `loop`.
    - `max_steps` (50; `None` lifts it), `max_context_tokens`, `max_retries` (2), `reasks` (0).
    - `deadline`: seconds for the whole run, then `TimedOut`.
    - `is_conversation`: later runs will carry this one's history on, so it is marked for the provider's prompt cache.
      By default it is true if `messages` hold a model's earlier response, or come from `from_ui`.
    - `session_id`: sent to OpenRouter only. `file_resolver`: see `resolve_files`. `span`: an OpenTelemetry parent.
    """

    messages: Sequence[Message]
    system: str | None
    tools: Sequence[ToolLike]
    provider_tools: Sequence[ProviderTool]
    registry: ToolRegistry | None
    deps: object
    on_tool_call: OnToolCall | None
    before_tool_call: BeforeToolCall | None
    before_inner_request: BeforeInnerRequest | None
    on_tool_batch_complete: OnToolBatchComplete | None
    tool_concurrency: int | None
    approvals: Mapping[str, Approval] | None
    max_steps: int | None
    max_context_tokens: int | None
    max_retries: int
    reasks: int
    deadline: float | None
    options: Options | None
    session_id: str | None
    is_conversation: bool
    file_resolver: FileResolver | None
    span: Any
    stages: Sequence[Stage]
    resume: Sequence[Event]
