"""Typed functions that a model can call."""
