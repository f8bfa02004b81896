"""This folder is the Anthropic Messages wire.

`encode.py` makes a request's body, with the content blocks from `messages.py`. `decode.py` reads the response, and
`wire.py` puts the two together.
"""
