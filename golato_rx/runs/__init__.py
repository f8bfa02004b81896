"""This folder has the entry points, which compose the operators of the folders below it.

`observe.py` turns the keywords of `params.py` into a model, a list of stages and the loop, with `added_tools.py` and
`tracing.py`. `stream.py` subscribes to that for `generate` and `stream`, whose live handle is `run.py`. `delegate.py`
and `as_tool.py` start a run inside another, and `new_call_ids.py` keeps the ids of their calls apart.
"""
