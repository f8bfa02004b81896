"""Prompts with a typed answer, and reading that answer out of a model's text.

- Asking: `instruct.py` is the prompt, and `slots.py` fills it. `output.py` derives a type's validator and schema,
  `json_schema.py` does so for a JSON Schema, and `dialects.py` adapts a schema to each provider. `examples.py` checks
  a prompt's examples, and writes them as earlier turns.
- Reading: `scanner.py` finds the JSON values in a text, and `prose.py` drops those that are no answer. `answer.py`
  chooses one, or `elements.py` streams a list's elements. `checker.py` validates a value, and refuses what
  `impostors.py` and `timestamps.py` describe.
- Quoting: `quote.py` is the field type. `source.py` finds its words in a text, in the form that `folding.py` gives
  and within the limits that `boundaries.py` sets.
"""
