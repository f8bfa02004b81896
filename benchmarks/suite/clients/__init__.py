"""The clients. Each module has a function for each of its tasks: from a `Job`, untimed, to the timed `Operation`."""

from typing import NamedTuple


class Client(NamedTuple):
    label: str
    module: str


OURS, FLOOR = "golato_rx", "floor"
CLIENTS = {
    FLOOR: Client("floor", "floor"),
    OURS: Client("golato_rx", "ours"),
    "openai-aiohttp": Client("openai on aiohttp", "openai_sdk"),
    "openai": Client("openai, default", "openai_sdk"),
    "anthropic": Client("anthropic", "anthropic_sdk"),
    "google-genai": Client("google-genai", "google_sdk"),
    "pydantic-ai": Client("Pydantic AI", "pydantic_agents"),
    "langchain": Client("LangChain", "langchain_models"),
}
