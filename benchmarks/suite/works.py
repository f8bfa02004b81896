"""The matrix: each row's case, clients and targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from suite.case import Case, Wire
from suite.clients import FLOOR, OURS

SDK, DEFAULT_SDK, PYDANTIC_AI, LANGCHAIN = "openai-aiohttp", "openai", "pydantic-ai", "langchain"
LITER_LLM, GENAI, LANGGRAPH, LITELLM, LANGEXTRACT = "liter-llm", "genai-pyo3", "langgraph", "litellm", "langextract"
_NATIVE = (LITER_LLM, GENAI)
_FRAMEWORKS = (PYDANTIC_AI, LANGCHAIN)
_PEERS = (SDK, *_FRAMEWORKS)
_SYNC_PEERS = (DEFAULT_SDK, *_FRAMEWORKS)
_ALL = (SDK, DEFAULT_SDK, *_FRAMEWORKS)
_MAX_GROWTH = 1.5


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    case: Case
    units: int  # What the meter's value is divided by.
    unit: str
    peers: tuple[str, ...] = _PEERS
    targets: Mapping[str, float] = field(default_factory=dict)  # The least that a peer costs, in multiples of ours.
    against: tuple[str, float] | None = None  # Another work, and the most that we may cost in multiples of it.
    meter: str = "cpu"
    budget: float = 0.8  # Seconds a round. A cell that has used up those of all rounds is not repeated.
    limit: float = 90  # Seconds after which a measurement fails.

    @property
    def clients(self) -> tuple[str, ...]:
        return (OURS, *self.peers)


def _headline(name: str, title: str, case: Case, units: int, unit: str, sdk: float, framework: float = 10) -> Work:
    peers = (FLOOR, *_ALL, *_NATIVE) if case.task == "stream" else _ALL
    return Work(name, title, case, units, unit, peers, {SDK: sdk, PYDANTIC_AI: framework}, budget=2.5)


def _wire(wire: Wire, sdk: str) -> Work:
    case = Case("stream", count=12_000, wire=wire)
    return Work(f"wire-{wire}", f"`gx.{wire}`", case, case.count, "delta", (sdk,), {sdk: 2})


def _sizes(name: str, title: str, case: Case, unit: str, sizes: tuple[int, int], *peers: str) -> list[Work]:
    """Make a work at two sizes, of which the second is ten times the first, beside the SDK unless peers are named."""

    def sized(suffix: str, size: int) -> Work:
        # A size is that of the input where the case has one, and else that of the reply.
        resized = replace(case, size=size) if case.size else replace(case, count=size)
        return Work(f"{name}-{suffix}", title.format(f"{size:,}"), resized, size, unit, peers or (SDK,), budget=0.4)

    return [sized("small", sizes[0]), replace(sized("large", sizes[1]), against=(f"{name}-small", _MAX_GROWTH))]


def _native(name: str, title: str, case: Case, units: int, unit: str, targets: Mapping[str, float]) -> Work:
    floor = () if case.task == "generate" else (FLOOR,)
    return Work(name, title, case, units, unit, (*floor, SDK, *_NATIVE), targets, budget=1.5)


def _startup(meter: str, title: str, **targets: float) -> Work:
    return Work(meter.replace(" ", "-"), title, Case("stream"), 1, "ms", _SYNC_PEERS, targets, meter=meter)


def _extract_memory(name: str, rows: int, against: tuple[str, float] | None = None) -> Work:
    case = Case("extract_checkpointed", "person", rows)
    title = f"peak of `extract` over {rows:,} rows, with a checkpoint"
    return Work(name, title, case, 1, "MiB", (), against=against, meter="peak memory", budget=0, limit=600)


_LIVE = Case("stream", count=60, operations=200, concurrency=200, delivery="paced")
_SHORT = Case("stream", operations=300, concurrency=100)
_JOB = Case("table_job", "letter", size=800, delivery="paced", pace=0.01)
_UNSTREAMED = replace(_SHORT, task="unstreamed", reply="person")  # One peer trims the spaces around a text.
_STAMPED = Case("timed", count=40, operations=1_000, concurrency=1_000, delivery="stamped")
_CACHED = Case("cache", "letter", size=100, delivery="refused")  # LiteLLM keeps under 200 answers.
_HELD = Case("stream", operations=1_000, concurrency=1_000, delivery="held")

# fmt: off
SECTIONS: dict[str, list[Work]] = {
    "headline": [
        _headline("long", "one 12,000-delta response", Case("stream", count=12_000), 12_000, "delta", 4),
        _headline("live", "200 live streams, a delta every 50 ms", _LIVE, 12_000, "delta", 2, 8),
        _headline("short", "300 requests of 20 deltas, 100 at once", _SHORT, 300, "request", 2),
        _headline("loop", "a 40-step tool loop", Case("loop", "steps", 40), 40, "step", 2),
        _headline("records", "150 streamed records", Case("records", "people", 150), 150, "record", 10),
    ],
    "native": [
        _native("job", "a job of 60-token answers at a provider's pace, 200 at once", _JOB, _JOB.size, "row",
                {SDK: 2, LITER_LLM: 1 / 2}),
        _native("unstreamed-many", "300 unstreamed requests, 100 at once", _UNSTREAMED, 300, "request",
                {SDK: 2.5, LITER_LLM: 1 / 1.75}),
        _native("live-generate", "`live`, read only for its final text", replace(_LIVE, task="generate"), 12_000,
                "delta", {GENAI: 1}),
        _native("live-tls", "`live` over TLS", replace(_LIVE, tls=True), 12_000, "delta", {SDK: 2}),
    ],
    "capacity": [
        Work("capacity", "a delta every 50 ms", _STAMPED, 1, "streams", (SDK,), {SDK: 2}, meter="capacity", budget=0,
             limit=180),
    ],
    "wires": [
        _wire("responses", SDK),
        _wire("anthropic", "anthropic"),
        _wire("gemini", "google-genai"),
    ],
    "interfaces": [
        Work("stream-sync", "2,000 deltas in a plain `for`", Case("stream_sync", count=2_000), 2_000, "delta",
             _SYNC_PEERS),
        Work("ui", "2,000 deltas through `ui_stream`", Case("ui", count=2_000), 2_000, "delta", (PYDANTIC_AI,)),
        Work("by-default", "200 tokens through `generate`, peers not streaming", Case("by_default", count=200), 1,
             "request"),
        Work("unstreamed", "the same with `stream=False`", Case("unstreamed", count=200), 1, "request"),
    ],
    "inputs": [
        *_sizes("answer", "an answer of {} deltas", Case("stream"), "delta", (2_000, 20_000)),
        *_sizes("arguments", "{} kB of tool arguments", Case("loop", "arguments"), "kB", (100, 1_000)),
        *_sizes("parallel", "{} parallel calls", Case("loop", "parallel"), "call", (10, 100)),
        *_sizes("steps", "a loop of {} steps", Case("loop", "steps"), "step", (40, 400)),
        *_sizes("history", "a history of {} messages", Case("history", "receipt", size=1), "message", (100, 1_000)),
        *_sizes("image", "an image of {} kB", Case("image", "receipt", size=1), "kB", (1_000, 10_000)),
        *_sizes("records", "{} streamed records", Case("records", "people"), "record", (60, 600)),
    ],
    "features": [
        Work("metered", "200 requests under a budget", Case("metered", "letter", 200), 200, "request", (LITELLM,)),
        Work("pool", "200 requests through a `pool`", Case("pool", "letter", 200), 200, "request", (LITELLM,)),
        Work("cache", "100 cache hits", _CACHED, 100, "request", (LITELLM, LANGCHAIN)),
        Work("cache-sync", "the same through `generate_sync`", replace(_CACHED, task="cache_sync"), 100, "request",
             (LANGCHAIN,)),
        *_sizes("conversation", "a stored chat of {} turns", Case("conversation", "receipt"), "turn", (20, 200),
                LANGGRAPH),
        *_sizes("enrich", "`enrich` on {} rows of pandas", Case("enrich", "letter"), "row", (100, 1_000), LANGCHAIN),
        *_sizes("enrich-file", "`enrich_file` on {} rows of CSV", Case("enrich_file", "letter"), "row", (100, 1_000),
                LANGCHAIN),
        *_sizes("find-all", "`find_all` in {} kB", Case("find_all", "findings"), "kB", (100, 1_000), LANGEXTRACT),
    ],
    "startup": [
        _startup("import", "import and build a model", openai=2),
        _startup("first request", "the first request after that"),
        _startup("cold start", "both together"),
    ],
    "memory": [
        Work("open-streams", "each of 1,000 open streams", _HELD, 1_000, "KiB", _ALL, meter="added memory", budget=0),
        _extract_memory("extract-memory-small", 5_000),
        _extract_memory("extract-memory-large", 50_000, ("extract-memory-small", 1.2)),
    ],
}
# fmt: on
WORKS = {work.name: work for works in SECTIONS.values() for work in works}
