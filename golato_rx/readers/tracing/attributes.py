"""The attributes that are always recorded. None holds the words of a user, a model or a tool."""

from decimal import Decimal
from typing import TypeAlias

from opentelemetry.util.types import AttributeValue

from golato_rx.values.events import ToolExecStart
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Options, Request
from golato_rx.values.results import Result
from golato_rx.values.usage import Usage

Attributes: TypeAlias = dict[str, AttributeValue]

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"
# The conventions know these presets by other names.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}


def of_operation(name: str, conversation_id: str | None) -> Attributes:
    return known({"gen_ai.operation.name": name, "gen_ai.conversation.id": conversation_id})


def of_model(name: str, service: str | None) -> Attributes:
    provider = service and _PROVIDER_NAMES.get(service, service)
    return known({"gen_ai.request.model": name or None, "gen_ai.provider.name": provider})


def of_request(request: Request | None, own: Options) -> Attributes:
    if request is None:
        return {}
    options = request.options.over(own)
    return known(
        {
            "gen_ai.request.stream": options.streams,
            "gen_ai.request.temperature": options.temperature,
            "gen_ai.request.top_p": options.top_p,
            "gen_ai.request.max_tokens": options.max_output_tokens,
            "gen_ai.output.type": None if request.output is None else "json",
            "gen_ai.conversation.id": request.session_id,
        }
    )


def of_response(message: AssistantMessage | None) -> Attributes:
    if message is None:
        return {}
    return known(
        {
            "gen_ai.response.id": message.response_id,
            "gen_ai.response.model": message.response_model,
            "gen_ai.response.finish_reasons": [message.stop_reason],
        }
    )


def of_usage(usage: Usage | None) -> Attributes:
    if usage is None:
        return {}
    # `Usage` cannot tell a detail that was zero from one that was not reported.
    return known(
        {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_input_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        }
    )


def of_cost(dollars: Decimal | None) -> Attributes:
    return {} if dollars is None else {"golato_rx.cost": float(dollars)}


def of_run(request: Request | None, result: Result[AssistantMessage]) -> Attributes:
    spending = of_usage(result.usage) | of_cost(result.cost if result.spent else None)
    return spending | known(
        {
            "gen_ai.conversation.id": request.session_id if request else None,
            "gen_ai.response.finish_reasons": [result.final.stop_reason] if result.final else None,
            "golato_rx.stopped": result.stopped,
        }
    )


def of_call(start: ToolExecStart) -> Attributes:
    return {"gen_ai.tool.name": start.name, "gen_ai.tool.call.id": start.id, "gen_ai.tool.type": "function"}


def known(attributes: dict[str, AttributeValue | None]) -> Attributes:
    """Leave out the attributes that are `None`."""
    return {name: value for name, value in attributes.items() if value is not None}
