"""Reading and writing table files.

`by_suffix.py` picks the reader and the writer: `delimited.py` and `delimited_writer.py`, `json_lines.py`, `parquet.py`,
or those of `../workbook`. `grid.py` finds the table among the cells of a CSV file or a sheet, and `text.py` writes a
cell as text. `folder.py` makes a table of a folder's files, and `target.py` puts a finished file in its place.
"""
