"""This folder turns a name such as `"anthropic:claude-sonnet-5-6"` into a model.

`presets.py` has the public builders. They look the service up in `table.py` and the model in `profiles.py`, or leave a
cloud to `bedrock.py` or `vertex.py`. `build.py` then makes a `WireModel` (`wire_model.py`), with the address and key
from `endpoint.py`. For each request, that model applies its `workarounds.py`, and calls the provider through
`api_client.py`, which adds any `credentials.py` that change. `header_digest.py` tells caches which headers a model
sends. Bedrock has a model class of its own in `bedrock_model.py`, and finds its settings with `aws_settings.py`.
"""
