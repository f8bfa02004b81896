"""One model as another's tool. Its run is nested in the outer one, and pauses and resumes with it."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from reactivex import Observable, Subject

from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.flows.metered import within_budgets
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.models.model import Model
from golato_rx.reactive.link import Link, linked
from golato_rx.readers.nested import nested
from golato_rx.runs.delegate import result_of_inner_run
from golato_rx.runs.new_call_ids import with_new_call_ids
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.tools.context import BeforeInnerRequest, ToolContext, inner_run_id
from golato_rx.tools.invoke import InnerRunWaits
from golato_rx.tools.tool import Settings, configured, describe
from golato_rx.values.errors import GolatoError, ToolError
from golato_rx.values.events import Nested, Spent, StepEvent, TextDelta
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Ok, Result


def as_tool(
    model: Model, *, name: str, description: str, output: Any = None, **params: Unpack[Params]
) -> Callable[..., Awaitable[Any]]:
    """Make a tool that runs `model` with `params` on its one argument, `prompt`.

    The tool gives the answer as text, or parsed as `output`. The inner run's events reach the outer run as `Nested`
    under `name`, and its text also as `ToolExecDelta`. Its usage counts in the outer run, and it is cancelled with
    that. A call that waits inside it pauses the outer run. Its tools get the outer run's `deps` unless `params` has its
    own.
    """
    observe(model, "A stand-in prompt", output=output, **params)  # Refuses a wrong parameter now. Nothing is sent.
    model = with_new_call_ids(model)

    async def run_agent(prompt: str, context: ToolContext[object]) -> Any:
        inherited: Params = {
            "deps": context.deps,
            "before_tool_call": context.before_tool_call,
            "before_inner_request": context.before_inner_request,
        }
        settings, unfinished = inherited | params, context.unfinished_run
        if unfinished is not None:
            settings.update({"messages": (), "resume": unfinished.events})
        inner = within_budgets(model)
        inner = inner if (wait := context.before_inner_request) is None else _after(wait, inner)
        stops = Subject[GolatoError]()
        events = interrupt_on(stops)(observe(inner, None if unfinished else prompt, output=output, **settings))
        id = (unfinished and unfinished.id) or inner_run_id(context.call_id)
        reports = linked(_Reports, nested(name, output=output, id=id)(events), context)
        return _answer(name, await result_of_inner_run(reports, stops), is_typed=output is not None)

    agent = configured(run_agent, Settings(name, description, kind="agent"))
    describe(agent)
    return agent


def _after(wait: BeforeInnerRequest, model: Model) -> Model:
    """Give a model that awaits `wait()` before each request, and is otherwise `model`."""

    async def respond(request: Request) -> Observable[StepEvent]:
        await wait()
        return model(request)

    return Flow(respond, (model,), TRANSPARENT)


def _answer(name: str, result: Result[Any], is_typed: bool) -> Any:
    """Give what the tool returns for its run's result, or raise what the outer run must hear."""
    if result.pending:
        raise InnerRunWaits(result)
    if isinstance(result, Err):
        # A provider's words can hold account details, so only a tool's own reach the outer model.
        if isinstance(result.error, ToolError):
            raise result.error
        raise ToolError(f"{name} failed: {type(result.error).__name__}") from result.error
    if result.final.stop_reason != "stop":
        why = result.stopped or result.final.stop_reason
        raise ToolError(f"{name} stopped before it had finished ({why}). So far it wrote: {result.final.text}")
    return result.response if is_typed else result.final.text


class _Reports(Link[Nested | Spent, Nested | Spent]):
    """Reports the inner run's text as progress, and leaves out the events that the outer run has from before a cut."""

    def __init__(self, reports: Observable[Nested | Spent], context: ToolContext[object]) -> None:
        super().__init__(reports)
        self._on_text = context.on_chunk
        self._to_skip = context.unfinished_run.reported if context.unfinished_run else 0

    def on_next(self, report: Nested | Spent, /) -> None:
        event = report.event if type(report) is Nested else None
        if self._to_skip and not isinstance(event, Ok | Err):
            self._to_skip -= event is not None  # Each `Spent` comes just before the event that it is counted from.
            return
        self.emit(report)
        if type(event) is TextDelta:
            self._on_text(event.delta)
