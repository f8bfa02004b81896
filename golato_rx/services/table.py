"""The table of presets, with one `Service` for each."""

from typing import Any

from golato_rx.wires.shared.service import Service


def _hosted(name: str, url: str, **quirks: Any) -> Service:
    return Service(name, "chat", url, (f"{name.upper()}_API_KEY",), **quirks)


def _local(name: str, port: int) -> Service:
    prefix = name.upper()
    return Service(
        name,
        "chat",
        f"http://localhost:{port}/v1",
        (f"{prefix}_API_KEY",),
        f"{prefix}_BASE_URL",
        needs_key=False,
        schema="both",
        schema_with_tools=False,
    )


_TABLE = (
    Service(
        "openai",
        "responses",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        limit_field="max_completion_tokens",
        takes_pdf=True,
    ),
    Service("azure", "responses", None, ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", url_suffix="/openai/v1"),
    Service(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
    ),
    Service(
        "google",
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
    ),
    _hosted("openrouter", "https://openrouter.ai/api/v1", thinking_field="reasoning", takes_pdf=True),
    _hosted("groq", "https://api.groq.com/openai/v1", schema_with_tools=False),
    _hosted("mistral", "https://api.mistral.ai/v1", takes_stream_options=False),
    _hosted("deepseek", "https://api.deepseek.com", thinking_field="thinking", schema="prompt"),
    _hosted("xai", "https://api.x.ai/v1", limit_field="max_completion_tokens"),
    _hosted("together", "https://api.together.xyz/v1", schema="both", schema_with_tools=False),
    _hosted("fireworks", "https://api.fireworks.ai/inference/v1", schema="both", schema_with_tools=False),
    _hosted(
        "cerebras",
        "https://api.cerebras.ai/v1",
        limit_field="max_completion_tokens",
        schema_with_tools=False,
        not_in_strict_schemas=frozenset({"minItems", "maxItems", "format"}),
    ),
    _local("ollama", 11434),
    _local("llamacpp", 8080),
    _local("vllm", 8000),
    _local("lmstudio", 1234),
)
PRESETS = {service.name: service for service in _TABLE}
