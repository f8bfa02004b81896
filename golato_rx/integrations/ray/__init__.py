"""`extract` over a Ray Dataset.

`job.py` gives each block of the dataset to a worker, which runs `enrich` on it. `checkpoint.py` lets all the workers
share one checkpoint.
"""

from golato_rx.values.extras import needs_extra

with needs_extra("ray"):
    from golato_rx.integrations.ray.job import extract

__all__ = ["extract"]
