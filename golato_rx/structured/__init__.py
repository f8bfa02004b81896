"""Prompts with a typed answer: schemas, and finding JSON in text."""
