"""This folder sends a request's bytes and reads its response. It knows nothing of any one wire.

`exchange.py` makes one call, through the shared connections of `pool.py` or the user's client in `own_client.py`.
`request.py` and `response.py` are what those have in common. The pool uses `proxies.py`, `resolver.py` and
`watcher.py`, and `tap.py` to read faster. `body.py` gives the response to a decoder, cut into events by a framing such
as `sse.py`. `secrets.py` keeps credentials out of errors.
"""
