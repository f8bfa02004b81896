"""This folder is the Chat Completions wire, which OpenAI defined and most servers imitate.

`encode.py` makes a request's body. `decode.py` reads the chunks that `chunk.py` parses, and leaves tool calls to
`calls.py`, Groq's own tools to `executed_tools.py`, and token probabilities to `logprobs.py`. `wire.py` puts them
together.
"""
