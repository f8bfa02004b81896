"""This folder makes typed functions into tools that a model can call.

`tool.py` describes a function, from what `parameters.py` and `signature.py` read of it, and `registry.py` holds a run's
tools. `calls.py` reads a call as the model wrote it: `untidy.py` mends its JSON, `tidy.py` fits it to the schema's
`shape.py`, and `leaks.py` spots a call that came as text. `approval.py` says whether a call must wait, and `invoke.py`
runs it, with the `ToolContext` of `context.py`.
"""
