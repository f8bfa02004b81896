"""A stream of events as JSON data, and back.

`operators` wraps the plain classes of `dump`, which own the format's version. `codec` writes and reads one event, with
`messages` so that no message is written twice, and `data` for single values and errors.
"""
