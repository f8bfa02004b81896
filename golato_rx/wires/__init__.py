"""A wire is one provider's protocol, as pure functions with no I/O. This folder has a subfolder for each.

In each, `encode.py` turns a request into a body, `decode.py` writes the response's events to a `Reply`, and `wire.py`
puts the two together. `shared` has what they have in common. `services` adds an address and credentials, and
`transport` moves the bytes.
"""
