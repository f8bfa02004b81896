"""One model as another's tool."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from golato_rx.models.model import Model
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.runs.stream import stream
from golato_rx.state.spending import spending
from golato_rx.tools.context import ToolContext
from golato_rx.tools.tool import Settings, configured, describe
from golato_rx.values.errors import ToolError
from golato_rx.values.events import TextDelta
from golato_rx.values.results import Err


def as_tool(
    model: Model, *, name: str, description: str, output: Any = None, **params: Unpack[Params]
) -> Callable[..., Awaitable[Any]]:
    """A tool with one argument, `prompt`, that runs `model` with `params`. It gives text, or the answer as `output`.

    Its text streams as `ToolExecDelta`, its usage counts, and cancelling reaches it. Its tools get the outer run's
    `deps` unless `params` has its own.
    """
    observe(model, "A stand-in prompt", output=output, **params)  # Refuses a wrong parameter now. Nothing is sent.

    async def delegate(prompt: str, context: ToolContext[object]) -> Any:
        inherited: Params = {"deps": context.deps}
        async with stream(model, prompt, output=output, **(inherited | params)) as run:
            run.on(lambda event: context.emit(event.delta) if isinstance(event, TextDelta) else None)
            run.events.pipe(spending()).subscribe(context.emit, on_error=lambda _: None)
            result = await run.result()
        if isinstance(result, Err):
            # A provider's words can hold account details, so only a tool's own reach the outer model.
            if isinstance(result.error, ToolError):
                raise result.error
            raise ToolError(f"{name} failed: {type(result.error).__name__}") from result.error
        if result.final.stop_reason != "stop":
            why = result.stopped or result.final.stop_reason
            raise ToolError(f"{name} stopped before it had finished ({why}). So far it wrote: {result.final.text}")
        return result.final.text if output is None else result.response

    agent = configured(delegate, Settings(name, description, kind="agent"))
    describe(agent)
    return agent
