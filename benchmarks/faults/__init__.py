"""Checks under faults. Each module runs at full size with `python -m`, and the tests run it small."""
