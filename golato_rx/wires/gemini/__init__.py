"""This folder is Gemini's generateContent wire.

`encode.py` makes a request's body, and `decode.py` reads the response, with streamed arguments put together by
`arguments.py`. Both take tools' names from `names.py`. `wire.py` puts them together.
"""
