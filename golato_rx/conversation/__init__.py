"""Many runs in a row: steered, compacted, stored and resumed.

`Turns` decides which input runs next. `converse` feeds it from an observable. A `Conversation` appends inputs to a
`Log`, and a `Supervisor` task waits for the lease and then becomes the `Runner`, which feeds `Turns` from that log and
writes back what it emits. `stores/` holds the log's pages, and `compact` stands by itself.
"""
