"""The tables of all that depends on a model's name. The first match wins, and a family's last row is its newest."""

import functools
import re
from dataclasses import replace
from typing import Any

from golato_rx.values.request import THINKING_LEVELS, ThinkingLevel
from golato_rx.wires.shared.attachments import IMAGE_TYPES
from golato_rx.wires.shared.profile import Profile


def _levels(names: str) -> tuple[ThinkingLevel, ...]:
    return tuple(level for level in THINKING_LEVELS if level in names.split())


def _row(base: Profile, levels: str, **changes: Any) -> Profile:
    return replace(base, levels=_levels(levels), **changes)


_ANY = Profile()
_GPT = Profile(thinks_by_default=True, samples_while_thinking=False, kin=r"gpt-([5-9]|\d\d)|o\d")
_GPT_6 = replace(_GPT, tools_while_thinking=False)
_ANY_CLAUDE = Profile(kin=r"([\w-]+\.)*claude-")
_CLAUDE_4 = replace(_ANY_CLAUDE, samples_while_thinking=False, off_form=None, max_tokens=128_000)
_CLAUDE_BUDGET = replace(_CLAUDE_4, uses_budget=True, forces_tools_while_thinking=False, max_tokens=64_000)
_CLAUDE_5 = replace(_ANY_CLAUDE, samples=False, thinks_by_default=True, max_tokens=128_000)
_CLAUDE_BOUND = replace(_CLAUDE_5, forces_tools=False, binds_thinking=True)
_GEMINI_2 = Profile(uses_budget=True, mixes_tools=False, office_files=("slides",), kin=r"(models/)?gemini-[12]\.")
_GEMINI_3 = Profile(kin=r"(models/)?gemini-")
_GEMMA = Profile(mixes_tools=False)
_UP_TO_MAX = "low medium high xhigh max"
_ONLY = r"(?!-\d\d?(?:\D|$))(?!\d)"  # No minor version follows, though a date may.

_OPENAI = (
    (r"gpt-oss", _ANY),
    (r"gpt-.*-search", _row(_ANY, "off", searches=True)),
    (r"gpt-[34]|gpt-5-chat", _row(_ANY, "off")),
    (r"gpt-5\.\d-chat", _row(_GPT, "medium")),
    (r"gpt-5-pro", _row(_GPT, "high")),
    (r"gpt-5\.[2-5]-pro", _row(_GPT, "medium high xhigh")),
    (r"o[134](-|$)|gpt-5(\.1)?-codex", _row(_GPT, "low medium high")),
    (r"gpt-5(-|$)", _row(_GPT, "minimal low medium high")),
    (r"gpt-5\.1(-|$)", _row(_GPT, "off low medium high", thinks_by_default=False)),
    (r"gpt-5\.[23](-|$)", _row(_GPT, "off low medium high xhigh", thinks_by_default=False)),
    (r"gpt-5\.4(-|$)", _row(_GPT_6, "off low medium high xhigh", thinks_by_default=False)),
    (r"gpt-5\.5(-|$)", _row(_GPT, "off low medium high xhigh", tools_with_level=False)),
    (r"gpt-6-luna", _row(_GPT_6, f"off {_UP_TO_MAX}", stops=False)),
    (r"gpt-5\.6(-|$)|gpt-6-sol|gpt-6\.1-terra", _row(_GPT_6, f"off {_UP_TO_MAX}")),
    (r"gpt-6-astra|gpt-6\.1-sol|gpt-6\.2(-|$)", _row(_GPT_6, _UP_TO_MAX)),
    (r"gpt-", _row(_GPT_6, _UP_TO_MAX, stops=False)),
)
_CLAUDE = (
    (r"claude-3-5", _row(_CLAUDE_4, "off", max_tokens=8_192)),
    (r"claude-3-[^7]", _row(_CLAUDE_4, "off", max_tokens=4_096)),
    (rf"claude-opus-4(-[01])?{_ONLY}", replace(_CLAUDE_BUDGET, max_tokens=32_000)),
    (rf"claude-(3-7|\w+-4(-[05])?{_ONLY})", _CLAUDE_BUDGET),
    (r"claude-\w+-4-6", _row(_CLAUDE_4, "off low medium high max")),
    (r"claude-opus-4-[78]", _row(_CLAUDE_4, f"off {_UP_TO_MAX}", samples=False)),
    (rf"claude-(opus|sonnet)-5{_ONLY}", _row(_CLAUDE_5, f"off {_UP_TO_MAX}")),
    (r"claude-haiku-5-5", _row(_CLAUDE_5, f"off {_UP_TO_MAX}", binds_thinking=True)),
    (r"claude-sonnet-5-5", _row(_CLAUDE_BOUND, f"off {_UP_TO_MAX}", off_form="between_tools")),
    (rf"claude-(fable|mythos)-5{_ONLY}", _row(_CLAUDE_5, _UP_TO_MAX)),
    (r"claude-mythos-5-1", _row(_CLAUDE_5, _UP_TO_MAX, forces_tools=False)),
    (r"claude-", _row(_CLAUDE_BOUND, _UP_TO_MAX)),
)
_GEMINI = (
    (r"gemini-(1\.|2\.0|2\.5-flash-image)", _row(_GEMINI_2, "off")),
    (r"gemini-2\.5-flash-lite", _row(_GEMINI_2, "off minimal low medium high", min_budget=512)),
    (r"gemini-2\.5", _row(_GEMINI_2, "minimal low medium high")),
    (r"gemini-3\.1-flash(-lite)?-image", _row(_GEMINI_3, "minimal high")),
    (r"gemini-nano-banana-(2\.1|3)", _row(_GEMINI_3, "minimal medium high")),
    (r"gemini-(3-flash|3\.1-flash-lite|3\.[56])", _row(_GEMINI_3, "minimal low medium high")),
    (r"gemini-3-pro", _row(_GEMINI_3, "low high")),
    (r"gemini-(3\.[178]|4-argon|4-carbon)", _row(_GEMINI_3, "low medium high")),
    (r"gemini-helium", _row(_GEMINI_3, "off minimal low medium high xhigh")),
    (r"gemini-", _row(_GEMINI_3, "low medium high xhigh")),
    (r"gemma-[23]", _row(_GEMMA, "off")),
    (r"gemma-", _row(_GEMMA, "minimal high")),
)
_MISTRAL = Profile(short_ids=True, user_follows_results=False)
_DEEPSEEK = Profile(kin=r"deepseek-", takes_plain_reasoning=True)
_ROWS = {
    "chat": (*_OPENAI, (r".*((mi|magi|mini|dev|code)stral|mixtral|pixtral)", _MISTRAL), (r"gemini-", _GEMINI_3)),
    "responses": (*_OPENAI, (r"deepseek-", _DEEPSEEK)),
    "anthropic": _CLAUDE,
    "gemini": _GEMINI,
}

# These limits are the service's own: the same weights on another server have that server's.
_AT_MISTRAL = replace(_MISTRAL, alternates=True)
_AT_GROQ = Profile(images=IMAGE_TYPES)
_AT_XAI = Profile(images=("image/png", "image/jpeg", "image/webp", "image/x-icon", "image/vnd.microsoft.icon"))
_GPT_OSS = _row(_ANY, "low medium high", images=())
_BY_SERVICE = {
    "cerebras": ((r"gpt-oss", _GPT_OSS), (r"kimi-k3|zai-glm-5\.3", _row(_ANY, "low high max"))),
    "deepseek": (
        (r"deepseek-chat", _DEEPSEEK),
        (r"deepseek-", _row(_DEEPSEEK, "off low high max", thinks_by_default=True, forces_tools_while_thinking=False)),
    ),
    "groq": (
        (r"gpt-oss", _GPT_OSS),
        (r"qwen3", replace(_AT_GROQ, only_effort="default", reasoning_format="parsed")),
        (r"", _AT_GROQ),
    ),
    "mistral": (
        (r"codestral|voxtral|mistral-code", _row(_AT_MISTRAL, "off", images=())),
        (r"(mini|dev)stral|pixtral|open-mi|mistral-(tiny|\w+-2[345]\d\d)", _row(_AT_MISTRAL, "off")),
        (r"mistral-(small|medium)|magistral", _row(_AT_MISTRAL, "off high")),
        (r"mistral-large", _row(_AT_MISTRAL, "low medium high")),
        (r"(zai-)?glm-", _row(_AT_MISTRAL, "low high max")),
        (r"", _AT_MISTRAL),
    ),
    "xai": (
        (r"grok-.*non-reasoning", _AT_XAI),
        (r"grok-3-mini", _row(_AT_XAI, "off low high")),
        (r"grok-(4\.3|latest)", _row(_AT_XAI, "off low medium high", stops=False)),
        (r"grok-(4\.[5-9]|[5-9]|build-latest)", _row(_AT_XAI, "low medium high", stops=False)),
        (r"grok-(4|build)", replace(_AT_XAI, stops=False)),
        (r"", _AT_XAI),
    ),
}
_GPT_WITH_MARKS = r"gpt-(5\.[6-9]|[6-9])"
# Facts that cut across the rows above. Each holds on one wire or service, and every one that matches applies.
_ADDITIONS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("together", r"qwen[\d.]*-(plus|max|flash)", {"max_unstreamed_tokens": 0}),
    ("fireworks", r"", {"max_unstreamed_tokens": 4_096}),
    ("vertex", r"gemini-([123]|4-argon)", {"office_files": ()}),
    ("openai", _GPT_WITH_MARKS, {"cache_seconds": 1_800}),
    ("azure", _GPT_WITH_MARKS, {"cache_seconds": 1_800}),
    ("anthropic", r"claude-", {"cache_seconds": 300, "min_cached_tokens": 512}),
    ("anthropic", rf"claude-(3|sonnet-(4|5{_ONLY})|opus-4)", {"min_cached_tokens": 1_024}),
    ("anthropic", r"claude-opus-4-7", {"min_cached_tokens": 2_048}),
    ("anthropic", r"claude-(opus-4-[56]|haiku-4-5)", {"min_cached_tokens": 4_096}),
    ("bedrock", r"claude-(instant|v2|3-(haiku|sonnet|opus|5-sonnet))", {"cache_seconds": None}),
    ("vertex", r"claude-3-sonnet", {"cache_seconds": None}),
)
_OPENROUTER_WIRES = {"openai/": "responses", "anthropic/": "anthropic", "google/gemini": "gemini"}
# These always think on OpenRouter, as do those that always think at their own vendor's.
_OPENROUTER_CANNOT_STOP_THINKING = re.compile(
    r"claude-sonnet-5[.-]5|gpt-(oss|5\.2-codex|6\.1-terra-pro)|glm-(5\.3|(flash-)?latest)|mistral-large-4"
    r"|grok-(4\.[5-9]|4\.20-multi|[5-9]|build|latest)|minimax-m(2\.[57]|3\.1-flash)|kimi-k2\.7-code|qwen3\.8-(max|2\.4t)"
    r"|(kimi|qwen3).*-thinking|sonar-(deep|pro-search|reasoning)|step-(3\.[57]|5)|muse-"
)
# A name's prefix can be a gateway's path, a fine-tune's mark, and a cloud's region and vendor.
_PREFIX = re.compile(r"(.*/)?(ft:|databricks-|([a-z-]+\.)?(anthropic|openai|google|mistral|deepseek|qwen|xai)\.)?")


@functools.lru_cache(256)
def profile_for(wire: str, service: str, model: str) -> Profile:
    """Look up a model on a wire and a service, under its own name or a gateway's or a cloud's."""
    if service == "openrouter":
        return _on_openrouter(model)
    name = _plain_name(wire, model)
    rows = (*_BY_SERVICE.get(service, ()), *_ROWS.get(wire, ()))
    profile = next((profile for pattern, profile in rows if re.match(pattern, name)), _ANY)
    if wire == "chat" and name.startswith("gpt-") and profile.kin:  # Only Responses takes their "max".
        profile = replace(profile, levels=tuple(level for level in profile.levels if level != "max"))
    if "/" in model.removeprefix("models/"):
        # A gateway may send each model to another account, and takes tools to OpenAI by a wire of its own choice.
        profile = replace(profile, kin=None, tools_while_thinking=True, tools_with_level=True)
    for each, pattern, changes in _ADDITIONS:
        if each in (wire, service) and re.match(pattern, name):
            profile = replace(profile, **changes)
    return profile


def _plain_name(wire: str, model: str) -> str:
    name = _PREFIX.sub("", model.lower(), count=1)
    if re.match(r"gpt-(?![3-9]|oss|.*latest)", name):  # Such as EleutherAI/gpt-j, or a deployment named GPT-Main.
        return model
    if wire != "anthropic":
        return name
    return re.sub(r"^claude-([4-9](?:-\d)?)-(opus|sonnet|haiku)", r"claude-\2-\1", name.replace(".", "-"))


def _on_openrouter(model: str) -> Profile:
    """Make the profile for OpenRouter. It translates options itself, but cannot stop a model that always thinks."""
    route = model.lower().removeprefix("~").partition(":")[0]  # Neither an alias's mark nor a variant, such as ":free".
    wire = next((wire for start, wire in _OPENROUTER_WIRES.items() if route.startswith(start)), "chat")
    name = route.rpartition("/")[2]
    profile = profile_for(wire, "", name)
    lowest = "low" if _OPENROUTER_CANNOT_STOP_THINKING.match(name) else profile.levels[0]
    return replace(
        _MISTRAL if profile.short_ids else _ANY,
        levels=THINKING_LEVELS[THINKING_LEVELS.index(lowest) :],
        alternates=wire in ("anthropic", "gemini"),
        kin=rf"~?{re.escape(route)}(:|$)",
        cache_seconds=profile.cache_seconds,
        min_cached_tokens=profile.min_cached_tokens,
    )
