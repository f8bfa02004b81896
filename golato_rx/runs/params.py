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

    - `messages`: earlier turns. `system`: the system prompt. `options`: settings that override the model's own.
    - `tools`: your functions. `provider_tools`: tools that the provider runs. `registry` takes the place of both.
    - `deps`: any value, which tools read from their `ToolContext`.
    - `on_tool_call`, `before_tool_call`, `before_inner_request`, `tool_concurrency`: see `run_tools`.
    - `on_tool_batch_complete`: see the stage of that name.
    - `approvals`: decisions by call id, to resume a run whose calls wait for an approval or an answer.
    - `stages`: your own stages, which wrap each step after the built-in ones.
    - `resume`: the stored events of a run that was cut off, in place of a prompt and `messages`. See `loop`.
    - `max_steps`: the most steps, by default 50, or `None` for no limit. `max_context_tokens`: see that stage.
    - `max_retries`: how often a failed request is sent again, by default 2.
    - `reasks`: how often the model is asked to correct an answer that does not parse, by default 0.
    - `deadline`: the seconds after which the whole run fails with `TimedOut`.
    - `is_conversation`: later runs will carry this one's history on, so it is marked for the provider's prompt cache.
      By default it is true if `messages` hold a model's earlier response, or come from `from_ui`.
    - `session_id`: names a chat, so that OpenRouter or a `pool` keeps it in one place. No other provider gets it.
    - `file_resolver`: see `resolve_files`. `span`: the parent of the run's OpenTelemetry spans.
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
