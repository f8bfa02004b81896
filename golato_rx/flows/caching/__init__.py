"""The parts of `cache` and `testing.recorded`.

`cached` looks each request up. `replay` plays a hit as a new response, and `shared` lets equal requests read one that
is in flight. A cache keeps its entries in `memory_store` or `file_store`.
"""
