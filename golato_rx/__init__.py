"""LLM provider streams as reactivex observables of typed events. Use it as `import golato_rx as gx`."""

import importlib
from typing import TYPE_CHECKING

from golato_rx.flows.fallback import fallback
from golato_rx.flows.flow import TRANSPARENT, Flow, flow, flows_in, models_in
from golato_rx.flows.race import race
from golato_rx.flows.resolve_files import resolve_files
from golato_rx.flows.retry import retry
from golato_rx.flows.timeout import timeout
from golato_rx.flows.validate import validate
from golato_rx.formats.document import Document
from golato_rx.loop.after_step import after_step
from golato_rx.loop.interrupt import deadline, interrupt_on
from golato_rx.loop.limits import max_context_tokens, max_steps
from golato_rx.loop.loop import loop
from golato_rx.loop.on_tool_batch_complete import Decision, on_tool_batch_complete
from golato_rx.loop.prepare import prepare
from golato_rx.loop.reask import reask
from golato_rx.loop.run_tools import run_tools
from golato_rx.loop.step import Stage
from golato_rx.models.model import Model, NamedModel, custom_model
from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.reactive.enclosing import EnclosingRun, enclosing_run
from golato_rx.reactive.iterate import Iteration, iterate
from golato_rx.reactive.loops import scheduler_for
from golato_rx.reactive.threads import call_off_loop
from golato_rx.readers.accumulate import accumulate, with_result
from golato_rx.readers.nested import nested
from golato_rx.readers.only import only
from golato_rx.readers.parse import parse, parser
from golato_rx.readers.text import text
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.runs.run import Run
from golato_rx.runs.stream import generate, generate_sync, start, stream
from golato_rx.services.build import Connection
from golato_rx.services.presets import CloudConnection, aclose, anthropic, chat, gemini, model, responses
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.reply import Reply
from golato_rx.state.run_state import RunState
from golato_rx.state.spending import spending
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.quote import Quote, quotes_in
from golato_rx.tools.context import ToolContext
from golato_rx.tools.registry import ToolRegistry
from golato_rx.tools.tool import ToolInfo, tool, tool_info
from golato_rx.values.decisions import Answer, Approval, Deny, Edit, Pending
from golato_rx.values.errors import (
    Aborted,
    AuthenticationFailed,
    BadRequest,
    BudgetExceeded,
    ConnectionFailed,
    ContextOverflow,
    GolatoError,
    InvalidStreamEvent,
    LeakedToolCall,
    ModelError,
    OptionsError,
    ParseError,
    Paused,
    ProviderError,
    QuotaExceeded,
    RateLimited,
    ServerError,
    StoreError,
    StreamClosedBeforeTerminal,
    TimedOut,
    ToolError,
    UnsupportedRequest,
    ValidationFailed,
)
from golato_rx.values.events import (
    Allowance,
    AttemptDiscarded,
    AttemptStart,
    Citations,
    Compacted,
    Event,
    Failed,
    Feedback,
    Nested,
    PartEvent,
    ProviderToolComplete,
    ProviderToolError,
    ProviderToolInput,
    ProviderToolStart,
    ReportEvent,
    RunStart,
    Spent,
    StepComplete,
    StepEvent,
    StepRequest,
    StepStart,
    Stopped,
    StoppedReason,
    TextCitation,
    TextDelta,
    TextEnd,
    TextStart,
    ThinkingEnd,
    ThinkingRawDelta,
    ThinkingStart,
    ThinkingSummaryDelta,
    ThinkingUpdate,
    ToolArgsDelta,
    ToolCallEnd,
    ToolExecComplete,
    ToolExecDelta,
    ToolExecError,
    ToolExecStart,
    ToolRequest,
    ToolResultsComplete,
    ToolResultsStart,
    UsageReported,
)
from golato_rx.values.files import File
from golato_rx.values.logprobs import Logprobs
from golato_rx.values.messages import (
    AssistantMessage,
    Citation,
    Continuity,
    Message,
    Part,
    ProviderToolCall,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    Waiting,
    user,
)
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import ListPrice, Price
from golato_rx.values.records import Partial, Record, Rejected, Retracted
from golato_rx.values.request import JobHint, Named, Options, ProviderTool, Request, ThinkingLevel, ToolDefinition
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.storage import dump_event, dump_messages, load_messages
from golato_rx.values.usage import Usage
from golato_rx.values.waiting import give_up_waiting, waiting_in

if TYPE_CHECKING:
    from golato_rx import testing, wire
    from golato_rx.conversation.compact import compact
    from golato_rx.conversation.conversation import Conversation
    from golato_rx.conversation.converse import converse
    from golato_rx.conversation.logged import ConversationStatus, Decided, History, Logged, Received, Rewound
    from golato_rx.conversation.store import Store
    from golato_rx.conversation.stores.listing import Listed
    from golato_rx.extraction.documents.find_all import Findings, find_all
    from golato_rx.extraction.documents.find_one import find_one
    from golato_rx.extraction.evaluation.evaluate import evaluate
    from golato_rx.extraction.evaluation.evaluation import Evaluation
    from golato_rx.extraction.evaluation.share import Share
    from golato_rx.extraction.extract import Extraction, extract
    from golato_rx.extraction.job import Extracted
    from golato_rx.extraction.keywords import JobKeywords
    from golato_rx.extraction.tables.enrich import enrich
    from golato_rx.extraction.tables.enrich_file import FileSummary, enrich_file
    from golato_rx.feeds.consume import Feed, consume
    from golato_rx.feeds.each import BufferFull, each
    from golato_rx.flows.batches.batched import Batched, batched
    from golato_rx.flows.budget import Budget, Charges
    from golato_rx.flows.cache import cache
    from golato_rx.flows.cascade import Cascade, CascadeReport, cascade
    from golato_rx.flows.guardrail import guardrail
    from golato_rx.flows.handoffs import Agent, Handoffs, handoffs
    from golato_rx.flows.identity import Origin, origins_of, request_identity
    from golato_rx.flows.map_text import map_text
    from golato_rx.flows.metered import metered, within_budgets
    from golato_rx.flows.patience.patient import patient
    from golato_rx.flows.pool import pool
    from golato_rx.flows.rate_limit import rate_limit
    from golato_rx.flows.vote import vote
    from golato_rx.readers.attempts import AttemptSummary, attempts
    from golato_rx.readers.confidence import Confidence, confidence
    from golato_rx.readers.deltas import deltas
    from golato_rx.readers.parse_answer import parse_answer
    from golato_rx.readers.partials import partials
    from golato_rx.readers.records import records
    from golato_rx.readers.sentences import sentences
    from golato_rx.readers.show import show
    from golato_rx.readers.stored.dump import EventDumper, EventLoader
    from golato_rx.readers.stored.operators import dump_events, load_events
    from golato_rx.runs.as_tool import as_tool
    from golato_rx.runs.delegate import delegate
else:
    # These features are imported on first use: together they take nearly as long to import as the core.
    _HOMES = {
        "compact": "conversation.compact",
        "Conversation": "conversation.conversation",
        "converse": "conversation.converse",
        "ConversationStatus": "conversation.logged",
        "Decided": "conversation.logged",
        "Rewound": "conversation.logged",
        "History": "conversation.logged",
        "Logged": "conversation.logged",
        "Received": "conversation.logged",
        "Store": "conversation.store",
        "Listed": "conversation.stores.listing",
        "Batched": "flows.batches.batched",
        "batched": "flows.batches.batched",
        "Findings": "extraction.documents.find_all",
        "find_all": "extraction.documents.find_all",
        "find_one": "extraction.documents.find_one",
        "Extraction": "extraction.extract",
        "extract": "extraction.extract",
        "evaluate": "extraction.evaluation.evaluate",
        "Evaluation": "extraction.evaluation.evaluation",
        "Share": "extraction.evaluation.share",
        "Extracted": "extraction.job",
        "JobKeywords": "extraction.keywords",
        "enrich": "extraction.tables.enrich",
        "FileSummary": "extraction.tables.enrich_file",
        "enrich_file": "extraction.tables.enrich_file",
        "Budget": "flows.budget",
        "Charges": "flows.budget",
        "cache": "flows.cache",
        "Cascade": "flows.cascade",
        "CascadeReport": "flows.cascade",
        "cascade": "flows.cascade",
        "vote": "flows.vote",
        "guardrail": "flows.guardrail",
        "Agent": "flows.handoffs",
        "Handoffs": "flows.handoffs",
        "handoffs": "flows.handoffs",
        "Origin": "flows.identity",
        "origins_of": "flows.identity",
        "request_identity": "flows.identity",
        "map_text": "flows.map_text",
        "metered": "flows.metered",
        "within_budgets": "flows.metered",
        "patient": "flows.patience.patient",
        "pool": "flows.pool",
        "rate_limit": "flows.rate_limit",
        "BufferFull": "feeds.each",
        "each": "feeds.each",
        "Confidence": "readers.confidence",
        "confidence": "readers.confidence",
        "parse_answer": "readers.parse_answer",
        "partials": "readers.partials",
        "records": "readers.records",
        "sentences": "readers.sentences",
        "show": "readers.show",
        "EventDumper": "readers.stored.dump",
        "EventLoader": "readers.stored.dump",
        "dump_events": "readers.stored.operators",
        "load_events": "readers.stored.operators",
        "as_tool": "runs.as_tool",
        "delegate": "runs.delegate",
        "Feed": "feeds.consume",
        "consume": "feeds.consume",
        "AttemptSummary": "readers.attempts",
        "attempts": "readers.attempts",
        "deltas": "readers.deltas",
    }

    def __getattr__(name: str) -> object:
        if name in ("testing", "wire"):
            return importlib.import_module(f"golato_rx.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'golato_rx' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"golato_rx.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "TRANSPARENT",
    "Aborted",
    "Agent",
    "Allowance",
    "Answer",
    "Approval",
    "AssistantMessage",
    "AttemptDiscarded",
    "AttemptStart",
    "AttemptSummary",
    "AuthenticationFailed",
    "BadRequest",
    "Batched",
    "Budget",
    "BudgetExceeded",
    "BufferFull",
    "Cascade",
    "CascadeReport",
    "Charges",
    "Citation",
    "Citations",
    "CloudConnection",
    "Compacted",
    "Confidence",
    "Connection",
    "ConnectionFailed",
    "ContextOverflow",
    "Continuity",
    "Conversation",
    "ConversationStatus",
    "Decided",
    "Decision",
    "Deny",
    "Dispatcher",
    "Document",
    "Edit",
    "EnclosingRun",
    "Err",
    "Evaluation",
    "Event",
    "EventDumper",
    "EventLoader",
    "Extracted",
    "Extraction",
    "Failed",
    "Feed",
    "Feedback",
    "File",
    "FileSummary",
    "Findings",
    "Flow",
    "GolatoError",
    "Handoffs",
    "History",
    "Instruct",
    "InvalidStreamEvent",
    "Iteration",
    "JobHint",
    "JobKeywords",
    "LeakedToolCall",
    "ListPrice",
    "Listed",
    "Logged",
    "Logprobs",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "Named",
    "NamedModel",
    "Nested",
    "Ok",
    "Options",
    "OptionsError",
    "Origin",
    "Params",
    "ParseError",
    "Part",
    "PartEvent",
    "Partial",
    "Paused",
    "Pending",
    "Price",
    "ProviderError",
    "ProviderTool",
    "ProviderToolCall",
    "ProviderToolComplete",
    "ProviderToolError",
    "ProviderToolInput",
    "ProviderToolStart",
    "QuotaExceeded",
    "Quote",
    "RateLimited",
    "Received",
    "Record",
    "Rejected",
    "Reply",
    "ReportEvent",
    "Request",
    "Result",
    "Retracted",
    "Rewound",
    "Run",
    "RunStart",
    "RunState",
    "ServerError",
    "Share",
    "Spent",
    "Stage",
    "StepComplete",
    "StepEvent",
    "StepRequest",
    "StepStart",
    "StopReason",
    "Stopped",
    "StoppedReason",
    "Store",
    "StoreError",
    "StreamClosedBeforeTerminal",
    "Text",
    "TextCitation",
    "TextDelta",
    "TextEnd",
    "TextStart",
    "Thinking",
    "ThinkingEnd",
    "ThinkingLevel",
    "ThinkingRawDelta",
    "ThinkingStart",
    "ThinkingSummaryDelta",
    "ThinkingUpdate",
    "TimedOut",
    "ToolArgsDelta",
    "ToolCall",
    "ToolCallEnd",
    "ToolContext",
    "ToolDefinition",
    "ToolError",
    "ToolExecComplete",
    "ToolExecDelta",
    "ToolExecError",
    "ToolExecStart",
    "ToolInfo",
    "ToolMessage",
    "ToolRegistry",
    "ToolRequest",
    "ToolResult",
    "ToolResultsComplete",
    "ToolResultsStart",
    "UnsupportedRequest",
    "Usage",
    "UsageReported",
    "UserMessage",
    "ValidationFailed",
    "Waiting",
    "accumulate",
    "aclose",
    "after_step",
    "anthropic",
    "as_tool",
    "attempts",
    "batched",
    "cache",
    "call_off_loop",
    "cascade",
    "chat",
    "compact",
    "confidence",
    "consume",
    "converse",
    "custom_model",
    "deadline",
    "delegate",
    "deltas",
    "dump_event",
    "dump_events",
    "dump_messages",
    "each",
    "enclosing_run",
    "enrich",
    "enrich_file",
    "estimate_tokens",
    "evaluate",
    "extract",
    "fallback",
    "find_all",
    "find_one",
    "flow",
    "flows_in",
    "from_async",
    "gemini",
    "generate",
    "generate_sync",
    "give_up_waiting",
    "guardrail",
    "handoffs",
    "interrupt_on",
    "iterate",
    "load_events",
    "load_messages",
    "loop",
    "map_text",
    "max_context_tokens",
    "max_steps",
    "metered",
    "model",
    "models_in",
    "nested",
    "observe",
    "on_tool_batch_complete",
    "only",
    "origins_of",
    "parse",
    "parse_answer",
    "parser",
    "partials",
    "patient",
    "pool",
    "prepare",
    "quotes_in",
    "race",
    "rate_limit",
    "reask",
    "records",
    "request_identity",
    "resolve_files",
    "responses",
    "retry",
    "run_tools",
    "scheduler_for",
    "sentences",
    "show",
    "spending",
    "start",
    "stream",
    "testing",
    "text",
    "timeout",
    "tool",
    "tool_info",
    "user",
    "validate",
    "vote",
    "waiting_in",
    "wire",
    "with_result",
    "within_budgets",
]
