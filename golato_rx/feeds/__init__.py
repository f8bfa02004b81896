"""This folder does a bounded amount of work at a time for the items of a feed.

`each.py` serves a source that pushes its items and cannot be made to wait. `consume.py` serves a source that can wait.
It hands the work to `consumer.py`, which pulls items and runs the user's function. `backlog.py` decides, with no I/O,
when an item may begin and when its result may be given.
"""
