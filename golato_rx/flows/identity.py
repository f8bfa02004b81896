"""What decides an answer, as JSON data: whatever keeps answers compares this before it gives one again.

Digests of this data are stored, so a change in it makes users pay again for every answer that they have kept.
"""

import functools
import hashlib
import inspect
import json
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, fields, replace

from golato_rx.flows.flow import TRANSPARENT, Check, Flow, RequestCheck, ResponseCheck
from golato_rx.flows.validate import is_answer
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.enclosing import enclose_once
from golato_rx.structured.output import output_for
from golato_rx.tools.tool import tool_info
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import AssistantMessage, Content, Message, Part, Text, Thinking, ToolCall, UserMessage
from golato_rx.values.request import NO_OPTIONS, Options, Request
from golato_rx.values.verdicts import Question, first_refusal

_SAME_ANSWER = ("stream", "cache")  # These options change only how an answer travels and is billed.


@dataclass(frozen=True, slots=True)
class Origin:
    """One source of a model's answers: a named model, or a flow with a version.

    Its answers must pass `checks`, all its responses `response_checks`, and the prompts that reach it `request_checks`.
    """

    model: Model
    checks: tuple[Check, ...] = ()
    request_checks: tuple[RequestCheck, ...] = ()
    response_checks: tuple[ResponseCheck, ...] = ()

    def identity(
        self, options: Options = NO_OPTIONS, *, address: bool = True, output_limit: bool = True, headers: bool = False
    ) -> Json:
        """Describe the model, with a request's `options` laid over its own. Each keyword includes one more fact."""
        model, skipped = self.model, _SAME_ANSWER if output_limit else (*_SAME_ANSWER, "max_output_tokens")
        if isinstance(model, NamedModel):
            info = model.info
            where = {"service": info.service, "wire": info.wire, "address": info.address if address else None}
            where["headers"] = info.headers if headers else None
            return _present(name=info.name, **where, options=_options(options.over(info.options), skipped))
        version, models = (model.version, model.models) if isinstance(model, Flow) else (None, ())
        inner = [
            [
                origin.identity(options, address=address, output_limit=output_limit, headers=headers)
                | _present(checks=len(origin.checks), request_checks=len(origin.request_checks))
                | _present(response_checks=len(origin.response_checks))
                for origin in _origins(each)
            ]
            for each in models
        ]
        return _present(version=version, models=inner, options=_options(options, skipped))

    @property
    def has_checks(self) -> bool:
        return bool(self.checks or self.request_checks or self.response_checks)

    def refusal(self, message: AssistantMessage, request: Request | None = None) -> str | Awaitable[str | None] | None:
        """Say why the checks refuse a response or its `request`, or give `None`. Async checks give an awaitable."""
        questions: list[Question] = []
        if request is not None and isinstance(request.messages[-1], UserMessage):
            questions += [(check, request) for check in self.request_checks]
        if is_answer(message):
            questions += [(check, message) for check in self.checks]
        if request is not None:
            questions += [(functools.partial(check, request), message) for check in self.response_checks]
        return first_refusal(questions)

    async def accepts(self, message: AssistantMessage, request: Request | None = None) -> bool:
        """Whether the checks pass a response as `validate` would, and its `request` as `guardrail` would."""
        why = self.refusal(message, request)
        return (await enclose_once(why) if inspect.isawaitable(why) else why) is None


def origins_of(model: Model) -> list[Origin]:
    """List where the answers of `model` can come from, looking through flows such as `fallback` that only pass them on.

    A plain function, or a flow with no version, could answer anything and is an `OptionsError`.
    """
    origins = _origins(model)
    for each in [origin.model for origin in origins]:
        if not (isinstance(each, NamedModel) or (isinstance(each, Flow) and each.version is not None)):
            raise OptionsError(
                f"a checkpoint or a cache cannot tell what {each!r:.200} would answer: wrap it as "
                "gx.flow(function, *models, version=1), and change the version whenever it would answer differently"
            )
    return origins


def _origins(model: Model) -> list[Origin]:
    if not isinstance(model, Flow):
        return [Origin(model)]
    is_transparent = model.version == TRANSPARENT and bool(model.models)
    origins = [origin for each in model.models for origin in _origins(each)] if is_transparent or model.chooses else []
    if not is_transparent:
        # An answer that a flow has chosen must still pass the checks of one of the models that it chose from.
        are_checked = bool(origins) and all(each.has_checks for each in origins)
        origins = [replace(each, model=model) for each in origins] if are_checked else [Origin(model)]
    return [_with_checks_of(model, each) for each in origins]


def _with_checks_of(flow: Flow, origin: Origin) -> Origin:
    """Add the checks of a flow around `origin`, in the order in which a request and its response meet them."""
    return Origin(
        origin.model,
        (*origin.checks, flow.check) if flow.check is not None else origin.checks,
        (flow.request_check, *origin.request_checks) if flow.request_check is not None else origin.request_checks,
        (*origin.response_checks, flow.response_check) if flow.response_check is not None else origin.response_checks,
    )


def request_identity(request: Request) -> Json:
    """Give, as JSON data, all of a request that shapes its answer, except the options, which `Origin.identity` has."""
    definitions = [tool_info(each).definition for each in request.tools]
    return _present(
        system=request.system,
        messages=messages_identity(request.messages),
        tools=[_present(name=each.name, description=each.description, schema=each.schema) for each in definitions],
        provider_tools=[_present(name=each.name, config=_sorted(each.config)) for each in request.provider_tools],
        output=None if request.output is None else output_for(request.output).schema,
    )


def messages_identity(messages: Sequence[Message]) -> list[Json]:
    """What the messages say. Calls are numbered, and ids, usage and signatures are left out: no two runs share them."""
    calls: dict[str, int] = {}
    described: list[Json] = []
    for message in messages:
        parts: list[object]
        if isinstance(message, UserMessage):
            parts = [_content(part) for part in message.parts]
        elif isinstance(message, AssistantMessage):
            parts = [_part(part, calls) for part in message.parts]
        else:
            parts = [
                {"call": calls.get(each.call_id), "content": [_content(part) for part in each.parts]}
                | _present(is_error=each.is_error)
                for each in message.results
            ]
        described.append({message.role: parts})
    return described


def _content(part: Content) -> object:
    if isinstance(part, str):
        return part
    data = None if part.data is None else hashlib.sha256(part.data).hexdigest()
    ref = None if part.ref is None else [json.loads(json.dumps(part.ref, default=repr))]
    return _present(media_type=part.media_type, name=part.name, url=part.url, ref=ref, sha256=data)


def _part(part: Part, calls: dict[str, int]) -> object:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Thinking):
        return {"thinking": part.text}
    if isinstance(part, ToolCall):
        arguments = part.raw_arguments if part.arguments is None else part.arguments
        return {"call": calls.setdefault(part.id, len(calls)), "name": part.name, "arguments": arguments}
    return _present(name=part.name, input=part.input, output=part.output, error=part.error)


def _options(options: Options, skipped: tuple[str, ...]) -> Json:
    if options is NO_OPTIONS:
        return {}
    values = {each.name: getattr(options, each.name) for each in fields(options) if each.name not in skipped}
    values["extra_body"] = options.extra_body or None
    values |= {name: float(values[name]) for name in ("temperature", "top_p") if values[name] is not None}
    return _sorted({name: value for name, value in values.items() if value is not None})


def _sorted(data: object) -> Json:
    plain: Json = json.loads(json.dumps(json.loads(dumps(data)), sort_keys=True))
    return plain


def _present(**facts: object) -> Json:
    """Keep the facts that are set, so that adding a fact does not change the digests of those who do not use it."""
    return {name: value for name, value in facts.items() if value}
