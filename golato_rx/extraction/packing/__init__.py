"""Several rows in one request, so that the instructions, the examples and the schema are paid for once.

`packer.py` gathers the rows, sends each pack, and sends alone the rows that it did not answer. `prompt.py` writes a
pack's request. `answers.py` cuts its answer into one result for each row, with the costs that `shares.py` divides.
"""
