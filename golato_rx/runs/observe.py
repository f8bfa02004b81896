"""The one place where parameters become a pipeline."""

from __future__ import annotations

import difflib
from typing import Any, Unpack

from reactivex import Observable

from golato_rx.flows.resolve_files import resolve_files
from golato_rx.flows.retry import DEFAULT_MAX_RETRIES, outermost_retry
from golato_rx.loop.interrupt import deadline
from golato_rx.loop.limits import max_context_tokens, max_steps
from golato_rx.loop.loop import Stage, loop
from golato_rx.loop.on_tool_batch_complete import on_tool_batch_complete
from golato_rx.loop.opening import first_events
from golato_rx.loop.reask import reask
from golato_rx.loop.run_tools import run_tools
from golato_rx.models.model import Model
from golato_rx.reactive.link import link_to, linked
from golato_rx.runs.added_tools import with_added_tools
from golato_rx.runs.params import ChatMessages, Params, Prompt
from golato_rx.runs.tracing import with_tracing
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.output import output_for
from golato_rx.tools.registry import ToolRegistry
from golato_rx.values.checks import as_tuple, check_count, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Event, RunStart, ToolResultsStart
from golato_rx.values.messages import AssistantMessage, UserMessage, as_messages, user
from golato_rx.values.request import NO_OPTIONS, Named, Request

DEFAULT_MAX_STEPS = 50


def observe(model: Model, prompt: Prompt = None, *, output: Any = None, **params: Unpack[Params]) -> Observable[Event]:
    """Give an observable of a run's events. Each subscription starts a new run, and disposing of it cancels that run.

    `output` is the type of the answer, for a run that has no `Instruct`.
    """
    return pipeline(model, prompt, params, output)


def check_params(model: Model, params: Params) -> None:
    """Refuse a wrong parameter now, for a caller whose prompts come later. Nothing is sent."""
    pipeline(model, "A stand-in prompt", params)


def pipeline(model: Model, prompt: Prompt, params: Params, output: Any = None, *built_in: Stage) -> Observable[Event]:
    """Build `observe`'s observable. `built_in` are stages of the entry point's own, which follow `run_tools`."""
    _check_names(params)
    if (resolver := params.get("file_resolver")) is not None:
        model = resolve_files(model, resolver)
    model = outermost_retry(model, params.get("max_retries", DEFAULT_MAX_RETRIES))
    past, answer, options = _past(prompt, params), answer_of(prompt, output), params.get("options")
    wanted = answer.output if isinstance(answer, Instruct) else answer
    own_stages = as_tuple("stages", params.get("stages") or ())
    check_count("reasks", reasks := params.get("reasks", 0), minimum=0)

    def build(registry: ToolRegistry) -> Observable[Event]:
        request = Request(
            past[0].history + past[0].messages,
            params.get("system"),
            registry,
            output=None if wanted is str else wanted,
            options=NO_OPTIONS if options is None else options,
            session_id=params.get("session_id"),
            instruct=answer if isinstance(answer, Instruct) else None,
            hint="conversation" if _is_conversation(past[0], params) else "run",
        )
        _check_tool_choice(request, registry)
        stages = [*_stages(params, registry), *built_in]
        if reasks and answer is not None:
            stages.append(reask(answer, reasks))
        if own_stages:
            stages += with_added_tools(own_stages, registry, is_shared=params.get("registry") is registry)
        return loop(model, request, *stages, approvals=params.get("approvals"), resume=past)

    # The first run is built now, so that a wrong parameter is raised at the call. A later one gets a new registry,
    # and so does not see what the tools of an earlier run added.
    registry = _registry(params)
    unused = [build(registry)]
    if (approvals := params.get("approvals")) and params.get("on_tool_call") is None:
        _check_decided_tools(first_events(past[0], approvals)[-1], registry)
    tools, provider_tools = tuple(registry), registry.provider_tools

    def next_run() -> Observable[Event]:
        try:
            return unused.pop()
        except IndexError:
            return build(registry if params.get("registry") is registry else ToolRegistry(tools, provider_tools))

    events = linked(lambda: link_to(next_run()))
    if (seconds := params.get("deadline")) is not None:
        events = deadline(seconds)(events)
    return with_tracing(events, params.get("span"), replayed=len(past))


def _check_names(params: Params) -> None:
    for name in params.keys() - Params.__optional_keys__:
        if name == "output":
            raise OptionsError("give the answer's type in the Instruct here, not as output")
        close = difflib.get_close_matches(name, [*Params.__optional_keys__, *NO_OPTIONS.__dataclass_fields__], 1)
        hint = "" if not close else f": did you mean {close[0]}?"
        if close and close[0] not in Params.__optional_keys__:
            hint = f": pass options=gx.Options({close[0]}=...)"
        raise OptionsError(f"unknown parameter {name!r}{hint}")


def answer_of(prompt: Prompt, output: Any) -> Any:
    """Give what the answer is parsed by: the `Instruct`, the type `output`, or `None`."""
    if output is None:
        return prompt if isinstance(prompt, Instruct) else None
    if isinstance(prompt, Instruct):
        raise OptionsError("give the answer's type once: either in the Instruct, or as output")
    output_for(output)
    return output


def _past(prompt: Prompt, params: Params) -> tuple[RunStart, *tuple[Event, ...]]:
    """Give the run's events so far. For a new run, that is only its `RunStart`."""
    if resume := as_tuple("resume", params.get("resume") or ()):
        if prompt is not None or params.get("messages") or not isinstance(start := resume[0], RunStart):
            raise OptionsError("resume is a run's events from its RunStart on, in place of a prompt and messages")
        return start, *resume[1:]
    history = as_messages(params.get("messages") or ())
    if prompt is None:
        return (RunStart(history),)
    message = user(prompt) if isinstance(prompt, str) else prompt.render() if isinstance(prompt, Instruct) else prompt
    require(isinstance(message, UserMessage), "prompt", "text, gx.user(...) or an Instruct", prompt)
    return (RunStart(prompt.after_examples(history) if isinstance(prompt, Instruct) else history, (message,)),)


def _is_conversation(start: RunStart, params: Params) -> bool:
    """Tell whether later runs are likely to carry this one's history on, as this one carries on an earlier run's.

    A response that was written by hand, as an example is, has no `time`. It may well be part of a lone request.
    """
    if (stated := params.get("is_conversation")) is not None:
        return stated
    return isinstance(params.get("messages"), ChatMessages) or any(
        isinstance(each, AssistantMessage) and each.time is not None for each in reversed(start.history)
    )


def _registry(params: Params) -> ToolRegistry:
    registry, tools, provider_tools = params.get("registry"), params.get("tools"), params.get("provider_tools")
    if registry is None:
        return ToolRegistry(() if tools is None else tools, provider_tools or ())
    if tools is not None or provider_tools is not None:
        raise OptionsError("give either registry, or tools and provider_tools", code="TOOL_OPTIONS_CONFLICT")
    require(isinstance(registry, ToolRegistry), "registry", "a gx.ToolRegistry", registry)
    return registry


def _check_tool_choice(request: Request, registry: ToolRegistry) -> None:
    if not request.options.forces_a_tool:
        return
    choice = request.options.tool_choice
    names = registry.names + [each.name for each in registry.provider_tools]
    if (isinstance(choice, Named) and choice.name not in names) or not names:
        raise OptionsError(f"tool_choice is {choice!r}, but the tools are {names}")


def _check_decided_tools(batch: Event, registry: ToolRegistry) -> None:
    """Refuse a decision that lets a call go on whose tool is missing, as when an earlier run had only added it."""
    if isinstance(batch, ToolResultsStart):
        decided = {*batch.approved, *dict(batch.resumed)}
        if missing := [call.name for call in batch.calls if call.id in decided and call.name not in registry.names]:
            raise OptionsError(f"a call of {missing[0]!r} is to go on, but there is no such tool: give it in tools")


def _stages(params: Params, registry: ToolRegistry) -> list[Stage]:
    stages = []
    if (steps := params.get("max_steps", DEFAULT_MAX_STEPS)) is not None:
        stages.append(max_steps(steps))
    if (tokens := params.get("max_context_tokens")) is not None:
        stages.append(max_context_tokens(tokens))
    stages.append(
        run_tools(
            registry,
            on_tool_call=params.get("on_tool_call"),
            before_tool_call=params.get("before_tool_call"),
            before_inner_request=params.get("before_inner_request"),
            concurrency=params.get("tool_concurrency"),
            deps=params.get("deps"),
        )
    )
    if (decide := params.get("on_tool_batch_complete")) is not None:
        stages.append(on_tool_batch_complete(decide))
    return stages
