"""Functions from models to a model."""
