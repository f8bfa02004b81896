"""The loop, its stages, and the operators that read a whole run."""
