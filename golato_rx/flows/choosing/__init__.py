"""The parts of `vote` and `cascade`, the flows that read whole answers and choose one.

`held` asks models without showing their responses, and plays the one that is chosen. `answers` reads and compares
them. `agreement` has the statistics by which a cascade tunes itself.
"""
