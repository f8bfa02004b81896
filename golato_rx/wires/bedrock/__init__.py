"""This folder is Amazon Bedrock's Converse wire. It uses only the public names of `gx` and `gx.wire`.

`families.py` says what each family of models takes. `encode.py` makes a request's body from the blocks of
`messages.py`, the turns of `history.py` and the marks of `cache_points.py`. `frames.py` cuts a response into events for
`decode.py`, and `failures.py` reads AWS's exceptions. `wire.py` puts them together.
"""
