"""Scoring a prompt and a model against labelled rows.

`evaluate.py` is the entry point. `labelled_rows.py` finds each row's label cells, and `fields.py` reads each as its
field's type. The job's marks go into an `Evaluation` (`evaluation.py`), whose intervals come from `share.py`.
"""
