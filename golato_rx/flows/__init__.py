"""Flows: functions from models to a model, one to a file.

`flow` is the type that they all give, and `identity` reads it for caches and checkpoints. An `Attempt` is one request
whose events a flow may hold back. `retry`, `fallback` and `race` are a `Contest` of attempts, and `pool` is a
`fallback` that chooses its models late. `rate_limit` and `metered` make requests wait in a `RequestQueue`: the first by
a `Pace` that it learns, the second by a `Budget`. `vote` and `cascade` read whole answers and choose one, with
the parts in `choosing`. `validate` checks a response and `guardrail` a prompt. `handoffs` picks an agent by the
history. `timeout`, `map_text` and `resolve_files` each wrap one model. `cache`, `batched`, `patient` and `metered`
have their parts in `caching`, `batches`, `patience` and `metering`. `members` and `versions` are checks that several
flows share.
"""
