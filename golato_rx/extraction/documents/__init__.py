"""Questions about a text of any length.

`chunks.py` cuts the text, and the chunks become the rows of one `extract` job. `find_all.py` asks each chunk for its
findings: `answers.py` recovers those from a chunk's answers, `merge.py` removes the repeats of neighbouring chunks, and
`view.py` shows them in a notebook. `find_one.py` asks each chunk for passages, and then asks one question about those.
"""
