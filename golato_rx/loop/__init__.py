"""This folder has the loop, which sends one request after another, and the stages that wrap each of those steps.

`machine.py` makes every decision about what happens next, and `loop.py` carries it out. `opening.py` says where a run
begins, and `requests.py` builds each request. `response_check.py` holds a model's events to `grammar.py`.

`stages.py` joins the stages, which share a `stage_context.py`, around the source in `step.py`. The built-in ones are
made of `prepare.py` (with `unedited.py`) and `after_step.py`: `limits.py`, `reask.py`, `on_tool_batch_complete.py`, and
`run_tools.py`, which runs a batch with `execution.py`. Any other operator is wrapped by `supervise.py`, which uses
`edits.py`, `text_edits.py` and `part_edits.py` so that whatever it changes is honoured or refused.

`interrupt.py` has the operators that end a whole run from outside.
"""
