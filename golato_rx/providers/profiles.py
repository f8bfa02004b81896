"""All that depends on a model's name. The first row that matches wins, and a family's last row is its newest model."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Any

from golato_rx.providers.services import WireName
from golato_rx.values.request import THINKING_LEVELS, ThinkingLevel


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults describe a model that we know nothing of: it gets what the user asked for."""

    levels: tuple[ThinkingLevel, ...] = THINKING_LEVELS
    thinks_by_default: bool = False
    uses_budget: bool = False
    samples: bool = True  # Takes temperature and top_p at all.
    samples_while_thinking: bool = True
    tools_while_thinking: bool = True  # On the chat wire.
    stops: bool = True
    forces_tools: bool = True
    off_form: str | None = "disabled"  # Anthropic's `thinking.type`, or `None` to leave the field out.
    binds_thinking: bool = False
    max_tokens: int | None = None
    mixes_tools: bool = True  # Gemini: functions together with a schema, a provider tool or files in results.

    def nearest(self, level: ThinkingLevel) -> ThinkingLevel:
        """A request to think is never turned into "off" while the model has any other level. Ties go up."""
        rank = THINKING_LEVELS.index
        usable = [each for each in self.levels if each != "off" or level == "off"] or self.levels
        return min(usable, key=lambda each: (abs(rank(each) - rank(level)), -rank(each)))

    def thinks(self, level: ThinkingLevel | None) -> bool:
        return self.thinks_by_default if level is None else self.nearest(level) != "off"


def _levels(names: str) -> tuple[ThinkingLevel, ...]:
    return tuple(level for level in THINKING_LEVELS if level in names.split())


def _row(base: Profile, levels: str, **changes: Any) -> Profile:
    return replace(base, levels=_levels(levels), **changes)


_ANY = Profile()
_GPT = Profile(thinks_by_default=True, samples_while_thinking=False)
_GPT_6 = replace(_GPT, tools_while_thinking=False)
_CLAUDE_4 = Profile(samples_while_thinking=False, off_form=None, max_tokens=128_000)
_CLAUDE_5 = Profile(samples=False, thinks_by_default=True, max_tokens=128_000)
_CLAUDE_BOUND = replace(_CLAUDE_5, forces_tools=False, binds_thinking=True)
_GEMINI_2 = Profile(uses_budget=True, mixes_tools=False)
_UP_TO_MAX = "low medium high xhigh max"
_ONLY = r"(?![.-]\d\d?(?:\D|$))(?!\d)"  # No minor version follows, though a date may.

_OPENAI = (
    (r"gpt-oss", _ANY),
    (r"gpt-[34]|gpt-5-chat", _row(_ANY, "off")),
    (r"gpt-5\.\d-chat", _row(_GPT, "medium")),
    (r"gpt-5-pro", _row(_GPT, "high")),
    (r"gpt-5\.[2-5]-pro", _row(_GPT, "medium high xhigh")),
    (r"o[134](-|$)|gpt-5(\.1)?-codex", _row(_GPT, "low medium high")),
    (r"gpt-5(-|$)", _row(_GPT, "minimal low medium high")),
    (r"gpt-5\.1(-|$)", _row(_GPT, "off low medium high", thinks_by_default=False)),
    (r"gpt-5\.[23](-|$)", _row(_GPT, "off low medium high xhigh", thinks_by_default=False)),
    (r"gpt-5\.4(-|$)", _row(_GPT_6, "off low medium high xhigh", thinks_by_default=False)),
    (r"gpt-5\.5(-|$)", _row(_GPT, "off low medium high xhigh")),
    (r"gpt-6-luna", _row(_GPT_6, f"off {_UP_TO_MAX}", stops=False)),
    (r"gpt-5\.6(-|$)|gpt-6-sol|gpt-6\.1-terra", _row(_GPT_6, f"off {_UP_TO_MAX}")),
    (r"gpt-6-astra|gpt-6\.1-sol|gpt-6\.2(-|$)", _row(_GPT_6, _UP_TO_MAX)),
    (r"gpt-", _row(_GPT_6, _UP_TO_MAX, stops=False)),
)
_CLAUDE = (
    (r"claude-3-[^7]", _row(_CLAUDE_4, "off", max_tokens=4_096)),
    (rf"claude-(3-7|\w+-4(-[01])?{_ONLY})", replace(_CLAUDE_4, uses_budget=True, max_tokens=32_000)),
    (r"claude-\w+-4-5", replace(_CLAUDE_4, uses_budget=True, max_tokens=64_000)),
    (r"claude-\w+-4-6", _row(_CLAUDE_4, "off low medium high max")),
    (r"claude-opus-4-[78]", _row(_CLAUDE_4, f"off {_UP_TO_MAX}", samples=False)),
    (rf"claude-(opus|sonnet)-5{_ONLY}", _row(_CLAUDE_5, f"off {_UP_TO_MAX}")),
    (r"claude-haiku-5-5", _row(_CLAUDE_5, f"off {_UP_TO_MAX}", binds_thinking=True)),
    (r"claude-sonnet-5-5", _row(_CLAUDE_BOUND, f"off {_UP_TO_MAX}", off_form="between_tools")),
    (rf"claude-(fable|mythos)-5{_ONLY}", _row(_CLAUDE_5, _UP_TO_MAX)),
    (r"claude-", _row(_CLAUDE_BOUND, _UP_TO_MAX)),
)
_GEMINI = (
    (r"gemini-(1\.|2\.0)", _row(_GEMINI_2, "off")),
    (r"gemini-2\.5-flash-lite", _row(_GEMINI_2, "off minimal low medium high")),
    (r"gemini-2\.5", _row(_GEMINI_2, "minimal low medium high")),
    (r"gemini-(3-flash|3\.1-flash-lite|3\.[56])", _row(_ANY, "minimal low medium high")),
    (r"gemini-(3-pro|3\.[178]|4-argon|4-carbon)", _row(_ANY, "low medium high")),
    (r"gemini-helium", _row(_ANY, "off minimal low medium high xhigh")),
    (r"gemini-", _row(_ANY, "low medium high xhigh")),
)
_OTHERS = (
    (r"deepseek-(flash|pro|v4)", _row(_ANY, "off low high max")),
    (r"grok-(4\.[5-9]|[5-9])", _row(_ANY, "low medium high xhigh")),
    (r"mistral-(small|medium)", _row(_ANY, "off high")),
)
_ROWS = {"chat": _OPENAI + _OTHERS, "responses": _OPENAI, "anthropic": _CLAUDE, "gemini": _GEMINI}


@functools.lru_cache(256)
def profile_for(wire: WireName, model: str) -> Profile:
    return next((profile for pattern, profile in _ROWS[wire] if re.match(pattern, model)), _ANY)
