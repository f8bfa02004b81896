"""This folder has the one fold of events, and the one builder of a response's events.

`run_state.py` folds a run's events into its history and its result. It leaves a response under way to
`open_response.py`, a batch of calls to `batch.py`, tokens to `ledger.py` and inner runs to `inner_runs.py`. `guard.py`
is the operator that folds while it passes events on, and that closes a stream properly however it ends. `one_run.py`
refuses merged runs. `draft.py` makes a message, whole or partial, of a response's events.

`reply.py` turns what a provider says into events, and leaves a copy in `as_written.py` for the loop's check.
`spending.py` turns a side call's tokens into `Spent`, and `estimate.py` guesses tokens before any are reported.
"""
