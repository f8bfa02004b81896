"""Excel workbooks, read and written as the XML inside their zip.

`book.py` lists the sheets, strings and formats. `sheet.py` streams one sheet's rows, whose numbers `number_formats.py`
interprets, and `reader.py` makes a table of them. `editor.py` writes a copy of the source with cells added and every
other byte kept, with the edits of `widening.py`. `plain_writer.py` writes a new workbook. Both use `cells.py`.
"""
