"""The facts about a model that its encoder needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from golato_rx.values.request import THINKING_LEVELS, ThinkingLevel


@dataclass(frozen=True, slots=True)
class Profile:
    """What one model can do. With the defaults, an unknown model gets what the user asked for."""

    levels: tuple[ThinkingLevel, ...] = THINKING_LEVELS
    thinks_by_default: bool = False
    uses_budget: bool = False
    min_budget: int = 0
    samples: bool = True  # It takes temperature and top_p at all.
    samples_while_thinking: bool = True
    stops: bool = True
    forces_tools: bool = True
    forces_tools_while_thinking: bool = True
    kin: str | None = None  # A pattern for the other models, on its service, whose continuity it takes back.
    images: tuple[str, ...] | None = None  # The media types that it reads, where they are known to be few.
    max_unstreamed_tokens: int | None = None  # A higher output limit needs a stream, and with 0 every request does.
    takes_schema: bool = True  # Without it, Claude gets the output's schema in the prompt.
    cache_seconds: int | None = None  # The life of its prompt cache, if the library places marks unasked.
    min_cached_tokens: int = 1_024  # A shorter start of a prompt is never cached.
    # The chat wire.
    tools_while_thinking: bool = True
    tools_with_level: bool = True  # False if it refuses them only where the request names a level.
    only_effort: str | None = None  # What to send for any level but "off".
    reasoning_format: str | None = None
    user_follows_results: bool = True
    searches: bool = False
    short_ids: bool = False  # Call ids are exactly nine alphanumerics.
    alternates: bool = False  # A user's turn comes before each of the model's, and last.
    # Responses.
    takes_plain_reasoning: bool = False  # It takes back reasoning items that have no `encrypted_content`.
    # Anthropic.
    off_form: str | None = "disabled"  # `thinking.type`, or `None` to leave the field out.
    binds_thinking: bool = False  # Its thinking is void once anything before it has changed.
    max_tokens: int | None = None
    # Gemini.
    # Whether it takes functions together with a schema, a provider tool or files in results.
    mixes_tools: bool = True
    office_files: tuple[Literal["slides", "others"], ...] = ("slides", "others")  # The others are Word's and Excel's.
    # Bedrock.
    streams_tools: bool = True

    def nearest(self, level: ThinkingLevel) -> ThinkingLevel:
        """Give the nearest level that the model has, the higher on a tie. "off" is the last choice for any other."""
        rank = THINKING_LEVELS.index
        usable: Sequence[ThinkingLevel] = [
            each for each in self.levels if each != "off" or level == "off"
        ] or self.levels
        return min(usable, key=lambda each: (abs(rank(each) - rank(level)), -rank(each)))

    def thinks(self, level: ThinkingLevel | None) -> bool:
        """Tell whether the model reasons when asked for this level, or for none."""
        return self.thinks_by_default if level is None else self.nearest(level) != "off"
