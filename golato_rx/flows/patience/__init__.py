"""The flow `patient`, which waits out a provider's outages and rate limits.

`health.py` makes every decision, from what all requests have met. It has no observables, timers or I/O.
`blame.py` weighs the evidence that a request is at fault itself, and not the provider.
`patient.py` is the flow: for each request it asks for the next move, and makes it.
`throttle.py` puts a `rate_limit` before the model once the provider has complained.
"""
