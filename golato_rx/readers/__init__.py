"""This folder has the operators that read a run's events, one to a file.

`accumulate.py` folds the events into a `Result`, and `parse.py` types it. `text.py`, `deltas.py` and `sentences.py`
give the text as it streams. `records.py` and `partials.py` give a structured answer as it streams, and share
`answer_text.py`. `attempts.py`, `show.py` and `tracing/` report on a run. `nested.py` wraps a run's events for another
run, and `stored/` saves and loads them. `only.py` filters by type. `parse_answer.py` and `confidence.py` are no
operators: they read one finished response.
"""
