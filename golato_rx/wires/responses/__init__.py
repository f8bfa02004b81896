"""This folder is OpenAI's Responses wire.

`encode.py` makes a request's body, from a history that `containers.py` has rid of expired code containers. `decode.py`
reads the response, and `wire.py` puts the two together.
"""
