"""A table in, and the same table out with the answers as more columns.

`enrich.py` and `enrich_file.py` are the entry points. Each opens its input as a `Table` (`table.py`), through
`frames.py`, `files/` or `workbook/`. `job.py` runs `extract` over the rows (`rows.py`), with the columns that
`names.py` finds for the prompt's slots. `columns.py` turns each result into cells, of the types that `column_types.py`
derives, and a file's cells wait in `spool.py` until they can be written in order. `projection.py` says what all rows
would cost.
"""
