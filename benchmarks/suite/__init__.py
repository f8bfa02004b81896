"""The benchmark suite. `works.py` is the matrix, and `benchmarks/run.py` starts it."""
