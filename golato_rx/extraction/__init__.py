"""Jobs: one `Instruct` over many rows.

`extract.py` checks the arguments and makes a `Plan` (`plan.py`, `defaults.py`, `patience.py`). `job.py` pulls rows as
its window has room, and `rows.py` makes each one's key and prompt. `answering.py` finds a row's result in the
checkpoint, or takes that of an equal row, or has `runner.py` send it, alone or through `packing/`. `shared_start.py`
gets the requests' common start cached. `tally.py`, `failures.py` and `progress.py` count and show how it goes.

`checkpoint.py` is the file of finished rows, and `archive.py` turns results into its rows and back. `replay.py` says
which stored rows a job may use, and `version_1.py` finds those of the first format.

`tables/`, `documents/` and `evaluation/` are built on `extract`.
"""
