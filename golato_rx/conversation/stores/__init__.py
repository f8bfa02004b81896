"""The databases under a `Store`. They hold numbered pages of text, and know nothing of what a page says.

`database.py` says what a database must do, and `sqlite.py` and `postgres.py` do it with blocking calls. The `Client` of
`client.py` makes those calls for async code, in batches, on the one thread of `worker.py`. That thread also renews
the leases of `leases.py`, which are held under the names of `owner_names.py`. `watches.py` wakes the tasks that wait
for a change. `listing.py` has what `store.list` and `meta` need, and `erasing.py` sees to it that deleted text
leaves an SQLite file.

`stored_budget.py` has a store's `Budget`. Its `shared_account.py` keeps in step with the row of `budget_row.py`.
"""
