"""Reading the text of the files that people have: PDF, Word and plain text.

`document.py` holds `Document`, and picks a reader by what the file contains. `pdf.py` and `word.py` are the readers.
`margins.py` finds a PDF's repeated headers and footers, and `word_lists.py` gives Word's paragraphs their numbers.
`office.py` opens the zip that Word files and workbooks both are, and `text.py` reads text files.
"""
