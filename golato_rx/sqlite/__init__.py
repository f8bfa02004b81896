"""SQLite files, as checkpoints, batches, caches and conversations all use them. Nothing here knows what they hold.

`file.py` has `SqliteFile`, which connects on demand, is safe across threads and forks, and turns failures into our
errors. When it connects, the `SqliteFormat` of `format.py` checks that the file is ours and brings it up to date.
`file_lock.py` keeps a file to one user at a time. `temporary.py` has a database for scratch data.
"""
