"""Many runs in a row: steered, compacted, stored and resumed.

`Turns` decides which input runs next, and `converse` feeds it from an observable. A `Conversation` appends its inputs
to a `Log` instead. A `Supervisor` task waits for that log's lease and then starts a `Runner`, which feeds `Turns` from
the log and stores what it emits. `pages.py` turns pages into events and controls, `ChatState` is what those add up to,
and `stores/` keeps the pages in a database. `compact` is a stage that needs none of this.
"""
