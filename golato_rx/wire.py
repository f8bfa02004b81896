"""All that it takes to write a wire, as `gx.wire`. The built-in wires are made of the same names."""

from golato_rx.models.model import response
from golato_rx.services.build import build_model
from golato_rx.services.credentials import Renewable, Signature, Signer
from golato_rx.services.wire_model import WireModel
from golato_rx.structured.dialects import anthropic_strict, gemini, openai_strict
from golato_rx.structured.output import Output
from golato_rx.tools.shape import referred
from golato_rx.tools.tool import definitions
from golato_rx.transport.request import HttpRequest, Outgoing
from golato_rx.transport.sse import ServerSentEvents
from golato_rx.values.history import folded, repaired
from golato_rx.values.jsontext import Json, dumps, loads, read_arguments
from golato_rx.values.messages import Content, new_id
from golato_rx.wires.anthropic.wire import ANTHROPIC
from golato_rx.wires.bedrock.wire import BEDROCK
from golato_rx.wires.chat.wire import CHAT
from golato_rx.wires.gemini.wire import GEMINI
from golato_rx.wires.responses.wire import RESPONSES
from golato_rx.wires.shared.attachments import inlined
from golato_rx.wires.shared.cache_marks import Marks, MarkStyle, place_marks
from golato_rx.wires.shared.cost import reported_cost, tier
from golato_rx.wires.shared.decoding import Decoder, citation, count
from golato_rx.wires.shared.encoding import (
    NUDGE,
    Encoded,
    Target,
    Turn,
    alternating,
    check_choice,
    error_marked,
    fit_id,
    fit_name,
    in_dialect,
    names_provider_tool,
    parameters,
    present,
    system_with_schema,
    tool_items,
    turns,
    wanted_output,
)
from golato_rx.wires.shared.failures import provider_error
from golato_rx.wires.shared.inline import Inline, url_of
from golato_rx.wires.shared.profile import Profile
from golato_rx.wires.shared.service import Service
from golato_rx.wires.shared.think_tags import ThinkTags
from golato_rx.wires.shared.wire import Framing, Wire

__all__ = [
    "ANTHROPIC",
    "BEDROCK",
    "CHAT",
    "GEMINI",
    "NUDGE",
    "RESPONSES",
    "Content",
    "Decoder",
    "Encoded",
    "Framing",
    "HttpRequest",
    "Inline",
    "Json",
    "MarkStyle",
    "Marks",
    "Outgoing",
    "Output",
    "Profile",
    "Renewable",
    "ServerSentEvents",
    "Service",
    "Signature",
    "Signer",
    "Target",
    "ThinkTags",
    "Turn",
    "Wire",
    "WireModel",
    "alternating",
    "anthropic_strict",
    "build_model",
    "check_choice",
    "citation",
    "count",
    "definitions",
    "dumps",
    "error_marked",
    "fit_id",
    "fit_name",
    "folded",
    "gemini",
    "in_dialect",
    "inlined",
    "loads",
    "names_provider_tool",
    "new_id",
    "openai_strict",
    "parameters",
    "place_marks",
    "present",
    "provider_error",
    "read_arguments",
    "referred",
    "repaired",
    "reported_cost",
    "response",
    "system_with_schema",
    "tier",
    "tool_items",
    "turns",
    "url_of",
    "wanted_output",
]
