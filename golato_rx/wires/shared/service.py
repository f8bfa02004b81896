"""The facts about a service: where it is, how it takes a key, and how it departs from its wire."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Service:
    """A preset: a provider's wire, its address, the variables that hold its key, and how its chat wire differs."""

    name: str
    wire: str
    url: str | None
    key_variables: tuple[str, ...] = ()
    url_variable: str | None = None
    url_suffix: str = ""
    needs_key: bool = True
    # The rest is for the chat wire.
    limit_field: str = "max_tokens"
    thinking_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    # "native" sends `response_format`; "both" also tells the model, for servers that only constrain its sampling.
    schema: Literal["native", "both", "prompt"] = "native"
    schema_with_tools: bool = True
    not_in_strict_schemas: frozenset[str] = frozenset()  # Keywords that OpenAI's strict mode has and this one lacks.
    takes_pdf: bool = False
    takes_stream_options: bool = True
