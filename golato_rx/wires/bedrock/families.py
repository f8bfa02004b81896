"""A table of what each family of models takes through Converse. The first row that matches an id or an ARN wins."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from golato_rx.values.jsontext import Json
from golato_rx.wires.shared.profile import Profile

SYSTEM_TOOLS = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}


@dataclass(frozen=True, slots=True)
class Family:
    """What a family of models takes. The defaults are for a name that shows none, such as an inference profile's."""

    profile: Profile = Profile()  # Claude has that of the Anthropic wire.
    is_claude: bool = False
    thinking: Callable[[str], Json] | None = None  # From a level to the model's own request fields.
    takes_schema: bool = False
    caches: bool = True
    cites: bool = False
    has_system_tools: bool = True
    files_in_results: tuple[str, ...] = ()  # Any other kind follows in a user's turn.
    text_beside_calls: bool = True
    limits_high_effort: bool = True  # It takes an output limit together with high effort.
    rich_results: bool = False  # A result has an error status, and may share its turn with a user's text.


def _nova(level: str) -> Json:
    return {} if level == "off" else {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}


def _flat_effort(level: str) -> Json:
    return {} if level == "off" else {"reasoning_effort": level}


def _nested_effort(level: str) -> Json:
    return {"reasoning": {"effort": "none" if level == "off" else level}}


def _qwen(level: str) -> Json:
    return {"reasoning_config": "none" if level == "off" else level}


_OTHER = Family(caches=False, has_system_tools=False)
_CLAUDE = Family(is_claude=True, has_system_tools=False, files_in_results=("image", "document"), rich_results=True)
_NOVA = Family(Profile(levels=("off",), cache_seconds=300), files_in_results=("image",), rich_results=True)
_NO_THINKING = Profile(levels=("off",))
_NOVA_2 = replace(_NOVA.profile, levels=("off", "low", "medium", "high"))
_TOOLS_UNSTREAMED = replace(_NO_THINKING, streams_tools=False)
_GPT = Profile(levels=("low", "medium", "high", "xhigh"), samples=False, stops=False)

_ROWS = (
    (r"claude-3", _CLAUDE),
    (r"claude-\w+-4-[56](?!\d)", replace(_CLAUDE, cites=True, takes_schema=True)),
    (r"claude-", replace(_CLAUDE, cites=True)),
    (r"amazon\.nova-2", replace(_NOVA, profile=_NOVA_2, thinking=_nova, limits_high_effort=False)),
    (r"amazon\.nova", _NOVA),
    (
        r"openai\.gpt-oss",
        replace(_OTHER, profile=Profile(("low", "medium", "high"), stops=False), thinking=_flat_effort),
    ),
    (
        r"openai\.gpt-(5\.6|6-sol|6-luna|6\.1-terra)",
        replace(_OTHER, profile=replace(_GPT, levels=("off", *_GPT.levels)), thinking=_nested_effort),
    ),
    (r"openai\.gpt-|xai\.grok", replace(_OTHER, profile=_GPT, thinking=_nested_effort)),
    (r"qwen\.qwen3-coder", replace(_OTHER, profile=replace(_NO_THINKING, stops=False), takes_schema=True)),
    (r"qwen\.qwen3", replace(_OTHER, profile=Profile(("off", "high"), stops=False), thinking=_qwen, takes_schema=True)),
    (r"deepseek\.v3\.2", replace(_OTHER, profile=Profile(("off", "high"), stops=False), thinking=_flat_effort)),
    (r"meta\.llama", replace(_OTHER, profile=replace(_TOOLS_UNSTREAMED, forces_tools=False), text_beside_calls=False)),
    (r"mistral\.(?!magistral)", replace(_OTHER, profile=_TOOLS_UNSTREAMED, text_beside_calls=False)),
    (r"deepseek\.r1|writer\.palmyra", Family(Profile(streams_tools=False))),
    (r"cohere\.|ai21\.|amazon\.titan", replace(_OTHER, profile=_NO_THINKING)),
)


@functools.lru_cache(256)
def family_of(model: str) -> Family:
    return next((family for pattern, family in _ROWS if re.search(pattern, model)), Family())
