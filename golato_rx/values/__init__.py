"""Data only: no reactivex and no network.

A `request` holds `messages`, a model answers it with `events`, and a run ends on one of the `results` or `errors`.
`usage`, `price` and `tally` count what that cost, and `storage` writes messages as JSON. The other files are small
helpers that any layer may use, such as `checks` on parameters and the cache in `lru`.
"""
