"""`extract` over a Ray Dataset.

`job.py` gives each block of the dataset to a worker, which enriches it. `checkpoint.py` lets all the workers
share one checkpoint, and `samples.py` tells equal rows of different blocks apart.
"""

from golato_rx.values.extras import needs_extra

with needs_extra("ray"):
    from golato_rx.integrations.ray.job import extract

__all__ = ["extract"]
