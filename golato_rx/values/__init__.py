"""Data only: no reactivex and no network.

A `request` holds `messages`, a model answers it with `events`, and a run ends on one of the `results` or `errors`.
`usage`, `price` and `tally` count what that cost, and `storage` writes messages as JSON. `history` makes messages
sendable, `waiting` finds the calls that wait at their end, and `decisions` answer those. `verdicts` and `give_up` are
rules that several features share. The other files are small helpers that any layer may use, such as `checks` on
parameters and the cache in `lru`.
"""
