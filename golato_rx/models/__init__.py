"""This folder defines what a model is: a function from a request to the events of one response.

`model.py` has the type `Model`, and turns a coroutine that fills a `Reply` into one. Providers' models, scripted models
and a user's `custom_model` are all made that way.
"""
