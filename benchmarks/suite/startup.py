"""Imports and the first request, timed in an interpreter that has loaded nothing else."""

import json
import subprocess
import sys

from suite.case import KEY, MODELS, Case
from suite.check import check
from suite.inputs import PROMPT
from suite.server import play

# For each client: what builds a model, and an expression for the deltas of its answer.
_PROGRAMS = {
    "golato_rx": (
        "import golato_rx as gx; model = gx.chat(MODEL, base_url=URL, api_key=KEY)",
        "[event.delta for event in gx.stream(model, PROMPT) if isinstance(event, gx.TextDelta)]",
    ),
    "openai": (
        "import openai; client = openai.OpenAI(base_url=URL, api_key=KEY)",
        "[choice.delta.content or '' for chunk in client.chat.completions.create("
        "model=MODEL, messages=[{'role': 'user', 'content': PROMPT}], stream=True) for choice in chunk.choices]",
    ),
    "pydantic-ai": (
        "from pydantic_ai import Agent; from pydantic_ai.models.openai import OpenAIChatModel;"
        "from pydantic_ai.providers.openai import OpenAIProvider;"
        "agent = Agent(OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=URL, api_key=KEY)))",
        "list(agent.run_stream_sync(PROMPT).stream_text(delta=True, debounce_by=None))",
    ),
    "langchain": (
        "from langchain_openai import ChatOpenAI; model = ChatOpenAI(model=MODEL, base_url=URL, api_key=KEY)",
        "[chunk.content for chunk in model.stream(PROMPT)]",
    ),
}
_SCRIPT = """
import sys, time
MODEL, URL, KEY, PROMPT = sys.argv[1:]
started = time.process_time()
{}
built = time.process_time()
deltas = {}
answered = time.process_time()
import json
print(json.dumps(dict(started=started, built=built, answered=answered, text="".join(deltas))))
"""


def startup(since: str, until: str, client: str, case: Case, url: str) -> float:
    """Milliseconds of CPU between two of the script's marks."""
    play(url, case)
    command = [sys.executable, "-c", _SCRIPT.format(*_PROGRAMS[client]), MODELS["chat"], url, KEY, PROMPT]
    marks = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=30).stdout)
    check(case, [marks["text"]])
    return (marks[until] - marks[since]) * 1e3
