"""Many runs in a row: steered, compacted, stored and resumed.

`Turns` decides which input runs next, and `converse` feeds it from an observable. A `Conversation` appends its inputs
to a `Log` instead. A `Supervisor` task waits for that log's lease and then starts a `Runner`, which feeds `Turns` from
the log and stores what it emits. `pages.py` turns pages into events and controls, `ChatState` is what those add up to,
and `stores/` keeps the pages in a database.

- A call: `additions.py` works out its page, with `rewinds.py`, and `appending.py` stores it. `forks.py` copies a log,
  and `queries.py` reads results and histories from one.
- `Turns`: `input_queue.py` picks the next input, `run_setup.py` builds its run, and `steering.py` adds messages to that
  run. `run_record.py` says what the run leaves for the next, and `refusals.py` and `recovery.py` get past a prompt or
  a history that the provider refuses.
- `Runner`: `write_buffer.py` cuts events into pages, and `write_barrier.py` holds calls until theirs is stored.

`compact.py`, with `summary.py`, is a stage that needs none of this.
"""
