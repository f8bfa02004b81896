"""The flow `batched`, which sends requests through the providers' batch APIs at half the price.

`batched.py` is the flow. It gives each request to its event loop's `Gatherer` (`gathering.py`), which collects requests
into batches. `submission.py` sends one batch and follows it to its end. It writes each step in the `BatchFile`
(`batch_file.py`), under the digests of `keys.py`, so that a rerun pays for nothing twice. `unusable.py` says
which stored answers are asked for again. `api.py` says what a provider's batch API must do, and
`openai.py`, `anthropic.py` and `gemini.py` do it.
"""
