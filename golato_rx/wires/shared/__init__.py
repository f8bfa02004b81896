"""This folder has what the wires have in common.

`wire.py` says what a wire is made of. `service.py` and `profile.py` describe the server and the model that a request is
for. Encoders use `encoding.py`, with `attachments.py` and `inline.py` for files, `tool_schema.py` for tools,
`cache_marks.py` for prompt caching, and `openai_style.py` on OpenAI's two wires. Decoders use `decoding.py`, with
`cost.py`, `allowance.py` and `think_tags.py`. `failures.py` makes typed errors, helped by `overflow.py` and `waits.py`.
"""
