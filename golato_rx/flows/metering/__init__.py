"""The parts of `metered`. Each request has its own of each, and they work under the lock of the account's queue.

`estimator.py` says how many tokens and dollars a request may take. `bill.py` charges the account for what it did take.
`reservation.py` sets the estimate aside meanwhile, and so decides when a request may go. It has two kinds:
`outer_reservation.py` is for a request to a `metered` model. `inner_reservation.py` is for a request of an inner run
that such a request has started.
"""
