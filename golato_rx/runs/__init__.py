"""The entry points, which compose the operators."""
