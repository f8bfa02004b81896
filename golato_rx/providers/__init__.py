"""Models: the reply builder, HTTP, and one folder for each wire."""
